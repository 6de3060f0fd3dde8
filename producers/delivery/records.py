"""Packs the buffer's events into records."""

import time
from bisect import bisect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from pydantic_core import to_json

from runmeter.contract import limits
from runmeter.contract.hashes import short_hash
from runmeter.contract.wire import Call, End, Record, Segment, Step
from runmeter.producers.delivery.buffer import (
    Buffer,
    EventDict,
    EventQueue,
    OutgoingRecord,
    PriorityEvent,
    Unsequenced,
    openings,
    sequence_of,
)
from runmeter.producers.host.values import new_key, time_ms

# More than can fit in a record, so there is no need to try.
_TOO_MANY_EVENTS = 20_000
# A result counts as this large at least, which keeps a record within the worker's limit on them.
_MIN_RESULT_BYTES = limits.MAX_RECORD_BYTES // limits.MAX_SEGMENTS
# The longest that plain steps wait for their run's next call or end.
_HOLD_BACK_S = 3.0
_RESPONSE_HASH = Call._fields.index("response_hash")


@dataclass(slots=True)
class Payload:
    """The segments and results of one record, serialised, and its events by queue."""

    segments: list[bytes] = field(default_factory=list)
    results: list[bytes] = field(default_factory=list)
    events: list[tuple[EventQueue, int]] = field(default_factory=list)


class Packer:
    """Makes a producer's records, each with its number and the count of all events so far."""

    def __init__(self, buffer: Buffer, service: str, *, parks: bool = False) -> None:
        self.producer_id = new_key()
        # Of the latest record.
        self.number = 0
        self.closed = self._parked = False
        self._parks = parks
        self._buffer = buffer
        self._service = service
        self._packed_events = self._openings = 0

    def payloads(self, *, hold_back: bool = False) -> Iterator[Payload]:
        """The events that are waiting now. Each stays in the buffer until its payload is asked for.

        With `hold_back`, a run's steps after its last call wait a while for its next call or end.
        """
        buffer, payload, size = self._buffer, Payload(), 0
        # Steps must never be dropped because earlier ones were waiting.
        hold_back = hold_back and buffer.free_bytes > buffer.capacity_bytes // 2
        for queue in buffer.waiting():
            steps, priority = self._take(queue, hold_back=hold_back)
            are_results = queue is buffer.results
            parts = _results(priority) if are_results else _segments(queue, steps, priority)
            for part, events in parts:
                if size + len(part) > limits.MAX_PAYLOAD_BYTES:
                    yield payload
                    payload, size = Payload(), 0
                (payload.results if are_results else payload.segments).append(part)
                payload.events.append((queue, events))
                size += max(len(part) + 1, _MIN_RESULT_BYTES)
        if payload.events:
            yield payload

    def record(
        self, payload: Payload, *, closed: bool = False, behind: bool = False
    ) -> OutgoingRecord:
        """The next record. It is `behind` if earlier ones have yet to be accepted."""
        events = sum(events for _, events in payload.events)
        self.number += 1
        self._packed_events += events
        self.closed, self._parked = closed, not (closed or behind) and self._can_park()
        dropped = self._buffer.dropped
        record: Record = {
            "version": limits.WIRE_VERSION,
            "producer": self.producer_id,
            "service": self._service,
            "number": self.number,
            "sent_at_ms": time_ms(),
            "emitted": self._packed_events + dropped,
            "dropped": dropped,
            "closed": closed,
            "sent_once": True,
            "segments": [],
        }
        if self._parked:
            record["parked"] = True
        before, after = to_json(record).rsplit(b"[]", 1)
        if payload.results:
            after = b',"results":[%b]%b' % (b",".join(payload.results), after)
        value = b"%b[%b]%b" % (before, b",".join(payload.segments), after)
        packed = OutgoingRecord(self.number, events, closed, value)
        with self._buffer.lock:
            for queue, queue_events in payload.events:
                queue.note_packed(packed, queue_events)
        return packed

    def retract(self, latest: OutgoingRecord) -> None:
        """Take back a record that has never left memory."""
        self.number -= 1
        self._packed_events -= latest.events
        self.closed = False

    def owes_parking(self) -> bool:
        """Nothing is held or open, but the latest record could not say so."""
        return not self._parked and self._can_park()

    def _take(
        self, queue: EventQueue, *, hold_back: bool
    ) -> tuple[list[Step], list[PriorityEvent]]:
        """Steps that arrive with the call after them share its row, and cost no write."""
        now, since = time.monotonic(), queue.held_back_at
        if queue.ended or (since is not None and now - since >= _HOLD_BACK_S):
            hold_back = False
        steps: list[Step] = []
        priority: list[PriorityEvent] = []
        if queue.priority or not hold_back:
            steps, priority = self._buffer.take(queue, leave_trailing_steps=hold_back)
        if not (hold_back and queue.held_bytes):
            queue.held_back_at = None
        elif steps or since is None:
            queue.held_back_at = now
        if self._parks:
            self._openings += openings(steps, priority)
        return steps, priority

    def _can_park(self) -> bool:
        if not self._parks:
            return False
        buffer = self._buffer
        with buffer.lock:
            is_empty = buffer.emitted == self._packed_events + buffer.dropped
            return is_empty and self._openings + buffer.dropped_openings == 0


def _results(events: list[PriorityEvent]) -> Iterator[tuple[bytes, int]]:
    return ((to_json(event.value), 1) for event in events if isinstance(event, Unsequenced))


def _segments(
    queue: EventQueue, steps: list[Step], priority: list[PriorityEvent]
) -> Iterator[tuple[bytes, int]]:
    """One segment and its number of events, or several if one would not fit in a record."""
    if not (steps or priority):
        return
    if len(steps) + len(priority) < _TOO_MANY_EVENTS:
        segment, events = _serialise(queue, steps, priority)
        if len(segment) <= limits.MAX_PAYLOAD_BYTES:
            yield segment, events
            return
    # Cut at one sequence, with charges first. An end that overtook its steps or charges would
    # show a whole run as incomplete.
    priority = sorted(priority, key=sequence_of)
    if len(steps) > len(priority):
        step_half = len(steps) // 2
        priority_half = bisect(priority, steps[step_half][0], key=sequence_of)
    else:
        priority_half = len(priority) // 2
        step_half = bisect(steps, sequence_of(priority[priority_half]), key=lambda step: step[0])
    yield from _segments(queue, steps[:step_half], priority[:priority_half])
    yield from _segments(queue, steps[step_half:], priority[priority_half:])


def _serialise(
    queue: EventQueue, steps: list[Step], priority: list[PriorityEvent]
) -> tuple[bytes, int]:
    """A segment, and its number of events."""
    segment: dict[str, Any] = {**queue.header, "steps": steps}
    calls = segment["calls"] = []
    events = len(steps) + len(priority)
    for event in priority:
        if isinstance(event, Unsequenced):
            segment.setdefault(event.field, []).append(event.value)
        elif "number" in event:
            calls.append(_call_array(event))
        elif "sequence" in event:
            segment["end"] = _as_array(End, event)
            if repeated := cast("EventDict", event).get("attributions"):
                segment.setdefault("attributions", []).extend(repeated)
                events += len(repeated)
        else:
            segment["start"] = event
    if "attributions" in segment:
        # In the array it follows the charges, which may be empty but not null.
        segment.setdefault("charges", ())
    return to_json(_as_array(Segment, segment)), events


def _call_array(call: Mapping[str, object]) -> list[object]:
    """The agent's thread leaves the reply's id in the place of its hash."""
    array = _as_array(Call, call)
    if len(array) > _RESPONSE_HASH and isinstance(reply_id := array[_RESPONSE_HASH], str):
        array[_RESPONSE_HASH] = short_hash(reply_id)
    return array


def _as_array(shape: type[Segment | Call | End], fields: Mapping[str, object]) -> list[object]:
    """The wire's short form, in which what is absent at the end is left off."""
    array = list(map(fields.get, shape._fields))
    while array[-1] is None:
        array.pop()
    return array
