"""Takes what requests brought to the destination, and tells each request when that is durable.

The process is one producer. The spans of all waiting requests go into one numbered record, which
is resent unchanged until it is accepted, even if those requests have had their 503 by then. So no
number is ever missing. Every record is `parked`: what the process holds beyond it has had no 200
and will be sent again, so a receiver that is killed leaves no gap.
"""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from runmeter.contract.limits import (
    HEARTBEAT_INTERVAL_S,
    MAX_PAYLOAD_BYTES,
    MAX_RECORD_BYTES,
    RECEIVER_SERVICE,
    WIRE_VERSION,
)
from runmeter.contract.wire import Record
from runmeter.errors import Unavailable
from runmeter.errors.retries import until_available
from runmeter.producers.host.values import new_key, time_ms
from runmeter.receiver.courier import Courier
from runmeter.receiver.limits import STORE_TIMEOUT_S
from runmeter.receiver.messages import try_later
from runmeter.receiver.records import Forwarded

_AWAY = "the receiver cannot store anything just now"


@dataclass(slots=True, eq=False)
class _Waiting:
    """One request. Its spans leave as they are packed."""

    spans: deque[bytes]
    forwarded: Forwarded | None
    stored: asyncio.Future[bool] = field(default_factory=asyncio.Future)


class Outbox:
    def __init__(self, courier: Courier) -> None:
        self._courier = courier
        self._producer_id = new_key()
        self._number = self._packed = self._dropped = 0
        # In order of arrival.
        self._waiting: dict[_Waiting, None] = {}
        self._wake = asyncio.Event()
        self._closing = self._owes_record = False
        self.in_outage = False
        self.records_sent = 0

    @property
    def is_ready(self) -> bool:
        return self.records_sent > 0 and not self.in_outage and not self._closing

    def require_destination(self) -> None:
        if self.in_outage:
            raise try_later(_AWAY)

    async def store(self, spans: deque[bytes], forwarded: Forwarded | None = None) -> None:
        """Return once the destination has them."""
        if not (spans or forwarded):
            return
        self.require_destination()
        waiting = _Waiting(spans, forwarded)
        self._waiting[waiting] = None
        self._wake.set()
        try:
            await asyncio.wait([waiting.stored], timeout=STORE_TIMEOUT_S)
        finally:
            del self._waiting[waiting]
        if not (waiting.stored.done() and waiting.stored.result()):
            raise try_later(_AWAY)

    def count_dropped(self, events: int) -> None:
        """What was refused and will not be sent again shows as this producer's loss."""
        self._dropped += events
        self._owes_record = True
        self._wake.set()

    def close(self) -> None:
        """Have `run` send the last record, and return."""
        self._closing = True
        self._wake.set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        heartbeat_at = loop.time()
        while not self._closing:
            self._wake.clear()
            spans, forwarded, completed = self._take()
            own = None
            if spans or self._owes_record or loop.time() >= heartbeat_at:
                own, heartbeat_at = self._record(spans), loop.time() + HEARTBEAT_INTERVAL_S
            if own or forwarded:
                await self._deliver(own, forwarded, completed)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout_at(heartbeat_at):
                    await self._wake.wait()
        await self._deliver(self._record([], closed=True), [], [])

    def _take(self) -> tuple[list[bytes], list[Forwarded], list[_Waiting]]:
        """A record's worth of spans, as much of others' records, and whom that completes."""
        spans: list[bytes] = []
        forwarded: list[Forwarded] = []
        completed = []
        spans_bytes = forwarded_bytes = 0
        for waiting in self._waiting:
            if waiting.stored.done():
                continue
            while waiting.spans and spans_bytes + len(waiting.spans[0]) < MAX_PAYLOAD_BYTES:
                spans.append(waiting.spans.popleft())
                spans_bytes += len(spans[-1]) + 1
            if waiting.forwarded and forwarded_bytes < MAX_RECORD_BYTES:
                forwarded.append(waiting.forwarded)
                forwarded_bytes += len(waiting.forwarded.value)
                completed.append(waiting)
            elif not (waiting.forwarded or waiting.spans):
                completed.append(waiting)
        return spans, forwarded, completed

    def _record(self, spans: list[bytes], *, closed: bool = False) -> Forwarded:
        self._number += 1
        self._packed += len(spans)
        self._owes_record = False
        record: Record = {
            "version": WIRE_VERSION,
            "producer": self._producer_id,
            "service": RECEIVER_SERVICE,
            "number": self._number,
            "sent_at_ms": time_ms(),
            "emitted": self._packed + self._dropped,
            "dropped": self._dropped,
            "closed": closed,
            "parked": not closed,
            "segments": [],
        }
        value = b'%b,"spans":[%b]}' % (msgspec.json.encode(record)[:-1], b",".join(spans))
        return Forwarded(self._producer_id, value)

    async def _deliver(
        self, own: Forwarded | None, forwarded: list[Forwarded], completed: list[_Waiting]
    ) -> None:
        records = [own, *forwarded] if own else forwarded
        # One failure, such as a connection that went stale, is no outage.
        for _ in range(2):
            with suppress(Unavailable):
                await self._courier.send(records)
                self.records_sent += len(records)
                _answer(completed, stored=True)
                return
        # Others' records may be the cause, and their producers will send them again.
        _answer([waiting for waiting in completed if waiting.forwarded], stored=False)
        await self._resend_until_accepted(own or self._record([]))
        _answer(completed, stored=True)

    async def _resend_until_accepted(self, own: Forwarded) -> None:
        async for attempt in until_available():
            with attempt:
                try:
                    await self._courier.send([own])
                except Unavailable:
                    self.in_outage = True
                    _answer(list(self._waiting), stored=False)
                    raise
        self.in_outage = False
        self.records_sent += 1


def _answer(requests: list[_Waiting], *, stored: bool) -> None:
    for waiting in requests:
        if not waiting.stored.done():
            waiting.stored.set_result(stored)
