"""Folding events into one run: each is new, a duplicate, or in conflict with the first."""

import zlib
from typing import cast

from pydantic_core import to_json

from runmeter.contract.wire import Call, End, Segment, Start
from runmeter.stream_processors.fold.state import RunState
from runmeter.stream_processors.fold.steps import StepRow, pack_steps

# What the event at each sequence said: a plain step, a call, the start's digest or the end.
Contents = dict[int, object]

_FAILURES = ("failed", "timeout", "cancelled")
_CALL_STEPS = ("model_call", "model_finished")


def sequences_of(segment: Segment) -> list[int]:
    sequences = [step[0] for step in segment.get("steps", ())]
    sequences += [call["sequence"] for call in segment.get("calls", ())]
    if "start" in segment:
        sequences.append(0)
    if "end" in segment:
        sequences.append(segment["end"]["sequence"])
    return sequences


class RunEvents:
    """One run's share of a batch. `stored` need only cover the sequences that arrive again."""

    __slots__ = ("_contents", "calls", "conflicts", "is_placed_root", "run", "start", "steps")

    def __init__(self, run: RunState, stored: Contents) -> None:
        self.run = run
        self.is_placed_root = False
        self._contents = stored
        if run.start_digest is not None:
            stored[0] = run.start_digest
        if run.end_sequence is not None:
            stored[run.end_sequence] = _stored_end(run)
        # What is new:
        self.start: Start | None = None
        self.steps: list[StepRow] = []
        self.calls: list[Call] = []
        self.conflicts: list[int] = []

    def add(self, segment: Segment) -> None:
        contents, steps = self._contents, self.steps
        if "start" in segment:
            self._add_start(segment["start"], segment)
        for step in segment.get("steps", ()):
            if step[0] in contents:
                self._compare(step[0], step)
            else:
                contents[step[0]] = step
                steps.append(step)
        for call in segment.get("calls", ()):
            sequence = call["sequence"]
            if sequence in contents:
                self._compare(sequence, call)
            else:
                contents[sequence] = call
                steps.append((sequence, "model_finished", call["iteration"], call["at_ms"]))
                self.calls.append(call)
        if "end" in segment:
            self._add_end(segment["end"])

    def count_steps(self) -> tuple[str, int, int, bytes]:
        """Count the new steps into the run, and return them as one row of `steps`."""
        run = self.run
        self.steps.sort()
        sequences, types, _, times_ms = zip(*self.steps, strict=True)
        run.events += len(sequences)
        run.call_steps += types.count("model_call")
        run.last_sequence = max(run.last_sequence, sequences[-1])
        run.last_event_at_ms = max(run.last_event_at_ms or 0, *times_ms)
        return run.run_key, sequences[0], sequences[-1], pack_steps(self.steps)

    def _add_start(self, start: Start, segment: Segment) -> None:
        # Attribution is stored for the turn alone, so a run remembers its start as a digest.
        labels = sorted(start["labels"].items()) if "labels" in start else None
        said = (
            segment["agent"],
            segment.get("customer"),
            sorted({**start, "labels": labels}.items()),
        )
        digest = zlib.crc32(to_json(said))
        if 0 in self._contents:
            self._compare(0, digest)
            return
        self._contents[0] = self.run.start_digest = digest
        self.run.started_at_ms = start["at_ms"]
        self.start = start
        self.steps.append((0, "started", 0, start["at_ms"]))

    def _add_end(self, end: End) -> None:
        run, sequence = self.run, end["sequence"]
        if sequence in self._contents or run.end_sequence is not None:
            self._compare(sequence, end)
            return
        self._contents[sequence] = end
        run.end_sequence = sequence
        run.finished_at_ms = end["at_ms"]
        run.execution_status = end["execution_status"]
        run.verification_status = end["verification_status"]
        run.error_type = end.get("error_type")
        run.iterations = end["iterations"]
        run.model_calls = end["model_calls"]
        run.tool_calls = end["tool_calls"]
        run.children = end["children"]
        kind = "failed" if run.execution_status in _FAILURES else "finished"
        self.steps.append((sequence, kind, end["iterations"], end["at_ms"]))

    def _compare(self, sequence: int, second: object) -> None:
        first = self._contents.get(sequence)
        if first == second:
            return
        self.conflicts.append(sequence)
        self.run.conflicted = True
        if _is_about_a_call(first) or _is_about_a_call(second):
            self.run.call_conflicted = True


def _is_about_a_call(content: object) -> bool:
    if isinstance(content, tuple):
        return content[1] in _CALL_STEPS
    return isinstance(content, dict) and "provider" in content


def _stored_end(run: RunState) -> End:
    end = {
        "sequence": run.end_sequence,
        "at_ms": run.finished_at_ms,
        "execution_status": run.execution_status,
        "verification_status": run.verification_status,
        "error_type": run.error_type,
        "iterations": run.iterations,
        "model_calls": run.model_calls,
        "tool_calls": run.tool_calls,
        "children": run.children,
    }
    return cast(End, {name: value for name, value in end.items() if value is not None})
