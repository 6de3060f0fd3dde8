"""A batch of records, with their segments sorted by run."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from runmeter.contract.wire import Parent, Result, Segment, Span
from runmeter.state.messages import Delivery, Message, Reject
from runmeter.stream_processors.decode import decode

# Bytes say little about memory: a short array can stand for a run, which takes a few kilobytes.
# A call weighs 1, a segment 1 and a run 4. A full batch takes about 30 MB.
_MAX_WEIGHT = 36_000
_RUN_WEIGHT = 4


@dataclass(slots=True)
class Arrival:
    """The segments of a batch that name the same run, and the same place for it."""

    run_key: str
    root_key: str
    parent: Parent | None
    # Every segment repeats its run's and its turn's fields. Those of the first count.
    header: Segment
    segments: list[tuple[Segment, Delivery]]

    @property
    def first_delivery(self) -> Delivery:
        return self.segments[0][1]


class Batch:
    def __init__(self) -> None:
        # Their records are without segments, which are in the arrivals.
        self.deliveries: list[Delivery] = []
        self.arrivals: dict[Hashable, Arrival] = {}
        self.results: list[tuple[Result, Delivery]] = []
        # By turn.
        self.spans: dict[str, list[tuple[Span, Delivery]]] = {}
        self.pending_ids: set[str] = set()
        # (time, hash) of each call that names its reply.
        self.responses: list[tuple[int, int]] = []
        self.has_late_attribution = False
        self.rejects: list[Reject] = []
        self.messages = self._weight = 0

    def has_room(self) -> bool:
        return self._weight + _RUN_WEIGHT * (len(self.arrivals) + len(self.spans)) < _MAX_WEIGHT

    def add(self, message: Message) -> None:
        self.messages += 1
        record, reject = decode(message)
        if reject:
            self.rejects.append(reject)
        if not record:
            return
        delivery = Delivery(message, record)
        self.deliveries.append(delivery)
        for segment in record["segments"]:
            self._add_segment(segment, delivery)
        record["segments"] = []
        for result in record.get("results", ()):
            self._weight += 1 + _RUN_WEIGHT
            self.results.append((result, delivery))
            self.pending_ids.add(result["pending_id"])
        for span in record.pop("spans", ()):
            self._weight += 2
            self.spans.setdefault(span.turn_key, []).append((span, delivery))
            if span.call and "response_hash" in span.call:
                self.responses.append((span.ended_at_ms, span.call["response_hash"]))

    def take_arrivals(self) -> Iterator[Arrival]:
        """In order. Letting go of each frees memory for the rows of the next."""
        return map(self.arrivals.pop, list(self.arrivals))

    def _add_segment(self, segment: Segment, delivery: Delivery) -> None:
        self._weight += 1 + len(segment.calls) + len(segment.charges) + len(segment.attributions)
        for call in segment.calls:
            if call.pending_id:
                self.pending_ids.add(call.pending_id)
            if call.response_hash is not None:
                self.responses.append((call.at_ms, call.response_hash))
        if segment.attributions:
            self.has_late_attribution = True
        place: Hashable
        place = run_key = root_key = segment.run_key
        if parent := segment.parent:
            root_key = parent["root_key"]
            place = run_key, root_key, parent["run_key"], parent.get("slot")
        if arrival := self.arrivals.get(place):
            arrival.segments.append((segment, delivery))
        else:
            segments = [(segment, delivery)]
            self.arrivals[place] = Arrival(run_key, root_key, parent, segment, segments)
