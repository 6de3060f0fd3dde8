"""Folding a batch of records into the turns that it touches."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from runmeter.contract.wire import Call, Record, Segment, Start
from runmeter.pricing import PriceHistory, PriceSchedule
from runmeter.stream_processors.decode import Batch, Message, Reject
from runmeter.stream_processors.fold.events import Contents, RunEvents
from runmeter.stream_processors.fold.spend import Spend, SpendBySlice, slice_of
from runmeter.stream_processors.fold.state import RunState, TurnState
from runmeter.stream_processors.fold.totals import price_call

CALL_FIELDS = tuple(Call.__annotations__)


@dataclass
class Stored:
    """What the database already has of the turns that a batch touches."""

    turns: dict[str, TurnState] = field(default_factory=dict)
    runs: dict[str, RunState] = field(default_factory=dict)
    contents: dict[str, Contents] = field(default_factory=dict)
    # (parent's key, slot) of the children that have arrived.
    filled_slots: set[tuple[str, int]] = field(default_factory=set)
    # Turns that were pruned or forgotten, and must stay so.
    deleted_turns: set[str] = field(default_factory=set)


@dataclass
class Changes:
    """The turns and runs that are new or changed, and the rows to add."""

    turns: dict[str, TurnState] = field(default_factory=dict)
    runs: dict[str, RunState] = field(default_factory=dict)
    calls: list[tuple[Any, ...]] = field(default_factory=list)
    steps: list[tuple[Any, ...]] = field(default_factory=list)
    spend: SpendBySlice = field(default_factory=lambda: defaultdict(Spend))
    rejects: list[Reject] = field(default_factory=list)
    events_by_producer: Counter[str] = field(default_factory=Counter)


def root_key_of(segment: Segment) -> str:
    return segment["parent"]["root_key"] if "parent" in segment else segment["run_key"]


def schedule_of(turn: TurnState, prices: PriceHistory) -> PriceSchedule | None:
    """The turn's prices. Without a pin it takes the version in force at its start, and keeps it."""
    if turn.price_version is None:
        schedule = prices.in_force(turn.started_at_ms)
        turn.price_version = schedule.version if schedule else None
        return schedule
    schedule = prices.get(turn.price_version)
    return schedule if schedule and turn.pinned_hash in (None, schedule.content_hash) else None


def fold(batch: Batch, stored: Stored, prices: PriceHistory, now_ms: int) -> Changes:
    """Fold in the batch's new events. The states in `stored` are updated in place."""
    folding = _Fold(stored, prices, now_ms)
    for message, record in batch.records:
        folding.add(message, record)
    return folding.finish()


class _Fold:
    def __init__(self, stored: Stored, prices: PriceHistory, now_ms: int) -> None:
        self._stored = stored
        self._prices = prices
        self._now_ms = now_ms
        self._turns = dict(stored.turns)
        self._open: dict[str, RunEvents] = {}
        self._changes = Changes()

    def add(self, message: Message, record: Record) -> None:
        new_events = 0
        for segment in record["segments"]:
            events = self._open.get(segment["run_key"])
            # Most segments go on with a root that this batch has placed already.
            if "parent" in segment or not (events and events.is_placed_root):
                events = self._admit(message, record, segment)
            if not events:
                continue
            new_events -= len(events.steps)
            events.add(segment)
            new_events += len(events.steps)
            while events.conflicts:
                reject = Reject(
                    message, "conflict", None, segment["run_key"], events.conflicts.pop()
                )
                self._changes.rejects.append(reject)
                self._changes.runs[segment["run_key"]] = events.run
        self._changes.events_by_producer[record["producer"]] += new_events

    def finish(self) -> Changes:
        changes = self._changes
        for events in self._open.values():
            run = events.run
            turn = self._turns[run.root_id]
            if events.steps:
                changes.steps.append(events.count_steps())
                changes.runs[run.run_key] = run
                self._add_calls(events.calls, run, turn)
                self._describe_turn(turn, run, events.start)
            run.settle()
            turn.count(run)
            if run.run_key in changes.runs:
                changes.turns[turn.id] = turn
        for turn in changes.turns.values():
            turn.settle()
        return changes

    def _admit(self, message: Message, record: Record, segment: Segment) -> RunEvents | None:
        """Open the segment's run in its turn, unless the segment must be left out."""
        root_key = root_key_of(segment)
        if root_key in self._stored.deleted_turns:
            return None
        if not self._fits(segment, root_key):
            self._changes.rejects.append(Reject(message, "misplaced", "parent", segment["run_key"]))
            return None
        turn = self._turns.get(root_key) or self._begin_turn(root_key, segment)
        events = self._events(segment["run_key"], turn)
        if events.run.agent is None:
            self._place(events.run, segment, record, turn)
        events.is_placed_root = "parent" not in segment
        return events

    def _known_run(self, run_key: str) -> RunState | None:
        events = self._open.get(run_key)
        return events.run if events else self._stored.runs.get(run_key)

    def _fits(self, segment: Segment, root_key: str) -> bool:
        """Whether the segment puts its run, and that run's parent, where earlier ones did."""
        run = self._known_run(segment["run_key"])
        if "parent" not in segment:
            return run is None or run.root_id == root_key
        link = segment["parent"]
        if segment["run_key"] in (root_key, link["run_key"]):
            return False
        if run and run.agent is not None:
            said = (root_key, link["run_key"], link.get("slot"))
            return said == (run.root_id, run.parent_key, run.slot)
        family = (run, self._known_run(link["run_key"]), self._known_run(root_key))
        return all(member is None or member.root_id == root_key for member in family)

    def _begin_turn(self, root_key: str, segment: Segment) -> TurnState:
        started_at_ms = segment["root_started_at_ms"]
        turn = self._turns[root_key] = TurnState(
            id=root_key,
            customer=segment.get("customer"),
            started_at_ms=started_at_ms,
            arrived_at_ms=self._now_ms,
            active_at_ms=min(started_at_ms, self._now_ms),
        )
        if "pin" in segment:
            turn.price_version = segment["pin"]["version"]
            turn.pinned_hash = segment["pin"]["content_hash"]
        # The root has a row from now on, so that the turn is incomplete until it has arrived.
        self._events(root_key, turn)
        return turn

    def _events(self, run_key: str, turn: TurnState) -> RunEvents:
        """Open a run for change. Its share of the turn is counted again in `finish`."""
        if run_key in self._open:
            return self._open[run_key]
        if run := self._stored.runs.get(run_key):
            turn.count(run, -1)
        else:
            run = self._changes.runs[run_key] = RunState(run_key=run_key, root_id=turn.id)
        events = self._open[run_key] = RunEvents(run, self._stored.contents.get(run_key, {}))
        return events

    def _place(self, run: RunState, segment: Segment, record: Record, turn: TurnState) -> None:
        run.service, run.agent, run.producer = (
            record["service"],
            segment["agent"],
            record["producer"],
        )
        self._changes.runs[run.run_key] = run
        if "parent" not in segment:
            turn.service, turn.agent = run.service, run.agent
            return
        run.parent_key, run.slot = segment["parent"]["run_key"], segment["parent"].get("slot")
        parent = self._events(run.parent_key, turn).run
        # A handoff token that is used twice makes two children, which fill one slot.
        if run.slot and (run.parent_key, run.slot) not in self._stored.filled_slots:
            self._stored.filled_slots.add((run.parent_key, run.slot))
            parent.arrived_children += 1
            self._changes.runs[parent.run_key] = parent

    def _add_calls(self, calls: list[Call], run: RunState, turn: TurnState) -> None:
        schedule = schedule_of(turn, self._prices)
        rows, spend = self._changes.calls, self._changes.spend
        for call in calls:
            cost, price_key, missing_rate = price_call(call, schedule)
            run.add_call(call, cost)
            turn.add_call(call, cost)
            spend[slice_of(call, run, turn)].add_call(call, cost)
            if call["number"] > run.expected_calls:
                run.expected_calls = call["number"]
            priced = (run.run_key, cost, turn.price_version, price_key, missing_rate)
            rows.append(priced + tuple(map(call.get, CALL_FIELDS)))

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
