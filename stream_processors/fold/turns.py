"""Folding what arrived of each run into that run, its turn, and spend."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic_core import to_json

from runmeter.contract.wire import Start
from runmeter.pricing import PriceHistory, PriceSchedule
from runmeter.stream_processors.batch import Arrival
from runmeter.stream_processors.decode import Reject
from runmeter.stream_processors.fold.events import Contents, RunEvents, sequences_of
from runmeter.stream_processors.fold.rows import Row, call_row, steps_row
from runmeter.stream_processors.fold.spend import Spend, SpendBySlice, slice_of
from runmeter.stream_processors.fold.state import RunState, TurnState
from runmeter.stream_processors.fold.totals import price_call

# What is new of a run.
_News = tuple[RunState, TurnState, RunEvents]


class Deletions(NamedTuple):
    """Which absent turns were pruned or forgotten, and must stay so."""

    pruned_until_ms: int = -1
    tombstones: frozenset[str] = frozenset()

    def cover(self, root_key: str, started_at_ms: int) -> bool:
        return started_at_ms <= self.pruned_until_ms or root_key in self.tombstones


@dataclass
class Stored:
    """What the database already has of the turns that a batch touches."""

    turns: dict[str, TurnState] = field(default_factory=dict)
    runs: dict[str, RunState] = field(default_factory=dict)
    contents: dict[str, Contents] = field(default_factory=dict)
    # (parent's key, slot) of the children that have arrived.
    filled_slots: set[tuple[str, int]] = field(default_factory=set)
    deletions: Deletions = field(default_factory=Deletions)


@dataclass
class Changes:
    """The turns and runs that are new or changed, and the rows to add, but for calls."""

    turns: dict[str, TurnState] = field(default_factory=dict)
    runs: dict[str, RunState] = field(default_factory=dict)
    steps: list[Row] = field(default_factory=list)
    spend: SpendBySlice = field(default_factory=lambda: defaultdict(Spend))
    rejects: list[Reject] = field(default_factory=list)
    events_by_producer: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    # Events that arrived and changed nothing.
    events_left_out: int = 0


def schedule_of(turn: TurnState, prices: PriceHistory) -> PriceSchedule | None:
    """The turn's prices. Without a pin it takes the version in force at its start, and keeps it."""
    if turn.price_version is None:
        schedule = prices.in_force(turn.started_at_ms)
        turn.price_version = schedule.version if schedule else None
        return schedule
    schedule = prices.get(turn.price_version)
    return schedule if schedule and turn.pinned_hash in (None, schedule.content_hash) else None


class Fold:
    """Stored counters + arrivals + prices -> `changes`. The stored states are updated in place."""

    def __init__(self, stored: Stored, prices: PriceHistory, now_ms: int) -> None:
        self.changes = Changes()
        self._stored = stored
        self._prices = prices
        self._now_ms = now_ms
        self._turns = dict(stored.turns)
        self._runs = dict(stored.runs)
        # The runs that are out of their turns' sums while they change.
        self._taken: dict[str, tuple[RunState, TurnState]] = {}

    def add(self, arrivals: Iterable[Arrival]) -> list[Row]:
        """Return the rows of their new calls.

        Each stage goes through all of them before the next, since Python is quicker in short loops.
        """
        places = [place for arrival in arrivals if (place := self._admit(arrival))]
        news = [new for place in places if (new := self._sort_out(*place))]
        for _, _, events in news:
            events.count()
        for run, turn, events in news:
            self._describe_turn(turn, run, events.start)
        self.changes.steps += [steps_row(run.run_key, e.steps) for run, _, e in news if e.steps]
        rows = self._add_calls(news)
        self._put_back()
        return rows

    def _admit(self, arrival: Arrival) -> tuple[Arrival, RunState, TurnState] | None:
        """The arrival with its run and its turn, unless it must be left out."""
        turn = self._turns.get(arrival.root_key)
        first, (message, _) = arrival.segments[0]
        if not turn and self._stored.deletions.cover(arrival.root_key, first.root_started_at_ms):
            self._leave_out(arrival)
            return None
        if not self._fits(arrival):
            self.changes.rejects.append(Reject(message, "misplaced", "parent", arrival.run_key))
            self._leave_out(arrival)
            return None
        turn = turn or self._begin_turn(arrival)
        run = self._take(arrival.run_key, turn)
        if run.agent is None:
            self._place(run, arrival, turn)
        return arrival, run, turn

    def _leave_out(self, arrival: Arrival) -> None:
        self.changes.events_left_out += sum(len(sequences_of(s)) for s, _ in arrival.segments)

    def _fits(self, arrival: Arrival) -> bool:
        """Whether it puts its run, and that run's parent, where earlier arrivals did."""
        run, root_key, link = self._runs.get(arrival.run_key), arrival.root_key, arrival.parent
        if link is None:
            return run is None or run.root_id == root_key
        if arrival.run_key in (root_key, link["run_key"]):
            return False
        if run and run.agent is not None:
            said = (root_key, link["run_key"], link.get("slot"))
            return said == (run.root_id, run.parent_key, run.slot)
        family = (run, self._runs.get(link["run_key"]), self._runs.get(root_key))
        return all(member is None or member.root_id == root_key for member in family)

    def _begin_turn(self, arrival: Arrival) -> TurnState:
        segment, _ = arrival.segments[0]
        turn = self._turns[arrival.root_key] = TurnState()
        turn.id, turn.customer = arrival.root_key, segment.customer
        turn.started_at_ms, turn.arrived_at_ms = segment.root_started_at_ms, self._now_ms
        turn.active_at_ms = min(turn.started_at_ms, self._now_ms)
        if pin := segment.pin:
            turn.price_version, turn.pinned_hash = pin["version"], pin["content_hash"]
        if arrival.parent:
            # The root has a row from now on, so that the turn is incomplete until it has arrived.
            self._note_change(self._take(turn.id, turn), turn)
        return turn

    def _take(self, run_key: str, turn: TurnState) -> RunState:
        """Take a run out of its turn's sums, or make it."""
        run = self._runs.get(run_key)
        if run is None:
            run = self._runs[run_key] = RunState()
            run.run_key, run.root_id = run_key, turn.id
        elif run_key not in self._taken:
            turn.count(run, -1)
        self._taken[run_key] = run, turn
        return run

    def _put_back(self) -> None:
        for run, turn in self._taken.values():
            run.settle()
            turn.count(run)
            turn.settle()
        self._taken.clear()

    def _note_change(self, run: RunState, turn: TurnState) -> None:
        self.changes.runs[run.run_key] = run
        self.changes.turns[turn.id] = turn

    def _place(self, run: RunState, arrival: Arrival, turn: TurnState) -> None:
        segment, (_, record) = arrival.segments[0]
        run.service, run.producer = record["service"], record["producer"]
        run.agent = segment.agent
        self._note_change(run, turn)
        if arrival.parent is None:
            turn.service, turn.agent = run.service, run.agent
            return
        run.parent_key, run.slot = arrival.parent["run_key"], arrival.parent.get("slot")
        parent = self._take(run.parent_key, turn)
        # A handoff token that is used twice makes two children, which fill one slot.
        if run.slot and (run.parent_key, run.slot) not in self._stored.filled_slots:
            self._stored.filled_slots.add((run.parent_key, run.slot))
            parent.arrived_children += 1
        self._note_change(parent, turn)

    def _sort_out(self, arrival: Arrival, run: RunState, turn: TurnState) -> _News | None:
        """Tell the new events from duplicates and conflicts."""
        changes, listed = self.changes, 0
        events = RunEvents(run, self._stored.contents.get(run.run_key, {}))
        for segment, (message, record) in arrival.segments:
            changes.events_by_producer[record["producer"]] += events.add(segment)
            if events.conflicts:
                for sequence in events.conflicts[listed:]:
                    changes.rejects.append(Reject(message, "conflict", None, run.run_key, sequence))
                listed = len(events.conflicts)
        changes.events_left_out += events.repeats
        if events.new or events.conflicts:
            self._note_change(run, turn)
        return (run, turn, events) if events.new else None

    def _add_calls(self, news: list[_News]) -> list[Row]:
        priced = []
        for run, turn, events in news:
            schedule = schedule_of(turn, self._prices)
            for call in events.calls:
                priced.append((run, turn, call, price_call(call, schedule)))
        for run, _, call, price in priced:
            run.add_call(call, price[0])
        spend = self.changes.spend
        for run, turn, call, price in priced:
            spend[slice_of(call, run, turn)].add_call(call, price[0])
        return [
            call_row(run.run_key, turn.price_version, price, call)
            for run, turn, call, price in priced
        ]

    def _describe_turn(self, turn: TurnState, run: RunState, start: Start | None) -> None:
        is_root = run.run_key == turn.id
        # Children repeat the attribution, so a turn can be forgotten even if its root is lost.
        if start:
            for name, value in start.items():
                if name != "at_ms" and (is_root or getattr(turn, name) is None):
                    setattr(turn, name, to_json(value).decode() if name == "labels" else value)
        if turn.finished_at_ms is not None:
            return
        if is_root and run.finished_at_ms is not None:
            turn.finished_at_ms = run.finished_at_ms
            turn.execution_status = run.execution_status
            turn.verification_status = run.verification_status
            turn.error_type = run.error_type
            turn.active_at_ms = min(max(run.finished_at_ms, turn.started_at_ms), self._now_ms)
        else:
            turn.active_at_ms = max(turn.active_at_ms, min(run.last_event_at_ms or 0, self._now_ms))
