"""A batch of records, with their segments sorted by run."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice

from runmeter.contract.wire import Parent, Record, Segment
from runmeter.stream_processors.decode import Message, Reject, decode

# Bytes say little about memory: a short array can stand for a run, which takes a few kilobytes.
# In calls, with a segment counted as one and a run as three more. It comes to about 50 MB.
_MAX_WEIGHT = 80_000
_RUN_WEIGHT = 3
_ARRIVALS_AT_A_TIME = 32

Source = tuple[Message, Record]


@dataclass(slots=True)
class Arrival:
    """The segments of a batch that name the same run, and the same place for it."""

    run_key: str
    root_key: str
    parent: Parent | None
    segments: list[tuple[Segment, Source]]


class Batch:
    def __init__(self) -> None:
        # Without their segments, which are in the arrivals.
        self.records: list[Source] = []
        self.arrivals: dict[Hashable, Arrival] = {}
        self.rejects: list[Reject] = []
        self.messages = self._weight = 0

    def has_room(self) -> bool:
        return self._weight + _RUN_WEIGHT * len(self.arrivals) < _MAX_WEIGHT

    def add(self, message: Message) -> None:
        self.messages += 1
        record, reject = decode(message)
        if reject:
            self.rejects.append(reject)
        if not record:
            return
        source, arrivals = (message, record), self.arrivals
        self.records.append(source)
        for segment in record["segments"]:
            self._weight += 1 + len(segment.calls)
            place: Hashable
            place = run_key = root_key = segment.run_key
            if parent := segment.parent:
                root_key = parent["root_key"]
                place = run_key, root_key, parent["run_key"], parent.get("slot")
            if arrival := arrivals.get(place):
                arrival.segments.append((segment, source))
            else:
                arrivals[place] = Arrival(run_key, root_key, parent, [(segment, source)])
        record["segments"] = []

    def take_arrivals(self) -> Iterator[list[Arrival]]:
        """In order, a few at a time. Letting go of them frees memory for the rows of the next."""
        arrivals = map(self.arrivals.pop, list(self.arrivals))
        while group := list(islice(arrivals, _ARRIVALS_AT_A_TIME)):
            yield group
