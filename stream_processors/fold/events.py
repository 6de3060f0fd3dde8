"""Folding events into one run: each is new, a duplicate, or in conflict with the first."""

import zlib

from pydantic_core import to_json

from runmeter.contract.wire import Call, End, Segment, Start, Step
from runmeter.stream_processors.fold.state import RunState

# What the event at each sequence said: a plain step, a call, the start's digest or the end.
Contents = dict[int, object]


def sequences_of(segment: Segment) -> list[int]:
    sequences = [event[0] for event in segment.steps + segment.calls]
    if segment.start:
        sequences.append(0)
    if segment.end:
        sequences.append(segment.end.sequence)
    return sequences


class RunEvents:
    """One run's share of a batch. `stored` need only cover the sequences that arrive again."""

    def __init__(self, run: RunState, stored: Contents) -> None:
        self._run = run
        self._latest_ms = run.last_event_at_ms or 0
        self._contents = stored
        if run.start_digest is not None:
            stored[0] = run.start_digest
        if run.end_sequence is not None:
            stored[run.end_sequence] = _stored_end(run)
        # What is new:
        self.new = 0
        self.start: Start | None = None
        self.steps: list[Step] = []
        self.calls: list[Call] = []
        # What is not:
        self.repeats = 0
        self.conflicts: list[int] = []

    def add(self, segment: Segment) -> int:
        """Return how many of its events are new."""
        contents = self._contents
        before = len(contents)
        if segment.start:
            self._add_start(segment.start, segment)
        for step in segment.steps:
            if step[0] in contents:
                self._compare(step[0], step)
            else:
                contents[step[0]] = step
                self.steps.append(step)
        for call in segment.calls:
            if (sequence := call.sequence) in contents:
                self._compare(sequence, call)
            else:
                contents[sequence] = call
                self.calls.append(call)
        if segment.end:
            self._add_end(segment.end)
        new = len(contents) - before
        self.new += new
        return new

    def count(self) -> None:
        """Count what is new into the run."""
        run, latest_ms = self._run, self._latest_ms
        for _, kind, _, at_ms in self.steps:
            if kind == "model_call":
                run.call_steps += 1
            if at_ms > latest_ms:
                latest_ms = at_ms
        for call in self.calls:
            if call.at_ms > latest_ms:
                latest_ms = call.at_ms
            if call.number > run.expected_calls:
                run.expected_calls = call.number
        run.events += self.new
        run.last_sequence = max(run.last_sequence, max(self._contents))
        run.last_event_at_ms = latest_ms

    def _add_start(self, start: Start, segment: Segment) -> None:
        # Attribution is stored for the turn alone, so a run remembers its start as a digest.
        if "labels" in start:
            start["labels"] = dict(sorted(start["labels"].items()))
        digest = zlib.crc32(to_json((segment.agent, segment.customer, sorted(start.items()))))
        if 0 in self._contents:
            self._compare(0, digest)
            return
        self._contents[0] = self._run.start_digest = digest
        self._run.started_at_ms = start["at_ms"]
        self._latest_ms = max(self._latest_ms, start["at_ms"])
        self.start = start

    def _add_end(self, end: End) -> None:
        run, sequence = self._run, end.sequence
        if sequence in self._contents or run.end_sequence is not None:
            self._compare(sequence, end)
            return
        self._contents[sequence] = end
        self._latest_ms = max(self._latest_ms, end.at_ms)
        run.end_sequence = sequence
        run.finished_at_ms = end.at_ms
        run.execution_status = end.execution_status
        run.verification_status = end.verification_status
        run.error_type = end.error_type
        run.iterations = end.iterations
        run.model_calls = end.model_calls
        run.tool_calls = end.tool_calls
        run.children = end.children

    def _compare(self, sequence: int, second: object) -> None:
        self.repeats += 1
        first = self._contents.get(sequence)
        if first == second:
            return
        self.conflicts.append(sequence)
        self._run.conflicted = True
        if _is_about_a_call(first) or _is_about_a_call(second):
            self._run.call_conflicted = True


def _is_about_a_call(content: object) -> bool:
    return isinstance(content, Call) or (isinstance(content, tuple) and content[1] == "model_call")


def _stored_end(run: RunState) -> tuple[object, ...]:
    """Equal to the `End` that it was made from."""
    statuses = run.execution_status, run.verification_status
    counts = run.iterations, run.model_calls, run.tool_calls, run.children
    return run.end_sequence, run.finished_at_ms, *statuses, *counts, run.error_type
