"""A turn as the lines of an outline, with each child at the point where it began."""

from collections import defaultdict
from collections.abc import Iterator
from heapq import merge
from typing import NamedTuple

from runmeter.formats import Row, cost_text, counted, exact_usd, no_price_text
from runmeter.history.reports.remedies import NO_USAGE, remedy
from runmeter.history.reports.tree import CallInfo, ChargeInfo, RunInfo, StepInfo, TurnTree

_OF_STEPS = ("sequence", "type", "iteration", "at_ms")
_OF_CALLS = (
    *("duration_ms", "provider", "model", "stop_reason"),
    *("input_tokens", "output_tokens", "cache_read_tokens", "missing_rate"),
)
CSV_COLUMNS = (
    "run_key",
    "parent_key",
    "depth",
    "agent",
    *_OF_STEPS,
    *_OF_CALLS,
    "cost_usd",
    "remark",
    *("known_cost_usd", "cost_source", "units", "first_token_ms", "pending"),
)


class Line(NamedTuple):
    """A run, if it has no step, problem or charge."""

    run: RunInfo
    step: StepInfo | None = None
    problem: str | None = None
    charge: ChargeInfo | None = None

    @property
    def is_run(self) -> bool:
        return not (self.step or self.problem or self.charge)

    @property
    def depth(self) -> int:
        return self.run.depth + (not self.is_run)


def outline(tree: TurnTree) -> Iterator[Line]:
    children: dict[str | None, list[RunInfo]] = defaultdict(list)
    ancestors: list[RunInfo] = []
    for run in tree.runs:
        while ancestors and ancestors[-1].depth >= run.depth:
            ancestors.pop()
        children[ancestors[-1].key if ancestors else None].append(run)
        ancestors.append(run)
    # A stack, because a chain of children may be deeper than Python can recurse.
    stack: list[Iterator[Line]] = [map(Line, children[None])]
    while stack:
        line = next(stack[-1], None)
        if line is None:
            stack.pop()
            continue
        yield line
        if line.is_run:
            stack.append(_contents(line.run, children[line.run.key]))


def csv_row(line: Line) -> Row:
    """Only calls and charges have a cost here, so that the column adds up to the turn's."""
    run, step = line.run, line.step
    row: dict[str, object] = dict.fromkeys(CSV_COLUMNS)
    row |= {"run_key": run.key, "parent_key": run.parent_key, "depth": run.depth}
    row |= {"agent": run.agent}
    if line.problem:
        return row | {"type": "problem", "remark": line.problem}
    if charge := line.charge:
        return row | vars(charge) | _amounts(charge) | {"type": "charge", "model": charge.item}
    if step is None:
        return row | {"type": "run", "at_ms": run.started_at_ms, "remark": run.ending}
    if step.call:
        row |= vars(step.call) | _amounts(step.call)
    return row | vars(step)


def run_text(run: RunInfo) -> str:
    parts = [run.ending]
    if run.running_calls:
        parts.append(f"{counted(run.running_calls, 'model call')} running")
    if run.has_children:
        own = cost_text(run.known_cost_pico_usd, partial=run.cost_status != "known")
        parts.append(f"own cost {own}")
    return ", ".join(parts)


def branch_cost_text(run: RunInfo) -> str:
    return cost_text(run.branch_cost_pico_usd, partial=not run.is_branch_cost_known)


def remedies(tree: TurnTree) -> list[str]:
    """For each model or item of unknown cost: why, and what to do."""
    causes: dict[tuple[str, str, str | None], None] = {}
    for run in tree.runs:
        for call in (step.call for step in run.steps):
            if call and call.cost_pico_usd is None and not call.pending:
                causes[call.provider, call.model, call.missing_rate] = None
        for charge in run.charges:
            if charge.cost_pico_usd is None:
                causes[charge.provider, charge.item, charge.missing_rate] = None
    return [
        f"{provider}/{name}: "
        + (f"{no_price_text(rate)}. {remedy(rate)}" if rate else f"no usage. {NO_USAGE}")
        for provider, name, rate in causes
    ]


def call_text(call: CallInfo) -> str:
    """Its tokens and units, and why its cost is unknown if it is."""
    parts = []
    if call.input_tokens is not None:
        cached = f" ({call.cache_read_tokens:,} cached)" if call.cache_read_tokens else ""
        parts.append(f"{call.input_tokens:,} in{cached}")
    if call.output_tokens is not None:
        parts.append(f"{call.output_tokens:,} out")
    parts += _units(call)
    if call.stop_reason not in (None, "stop", "tool_use"):
        parts.append(f"stopped: {call.stop_reason}")
    return ", ".join([*parts, *(["pending"] if call.pending else _about_cost(call))])


def charge_text(charge: ChargeInfo) -> str:
    return ", ".join([*_units(charge), *_about_cost(charge)])


def billed_cost_text(billed: CallInfo | ChargeInfo) -> str:
    return cost_text(billed.known_cost_pico_usd, partial=billed.cost_pico_usd is None)


def _units(billed: CallInfo | ChargeInfo) -> list[str]:
    return [
        f"{unit}: {'unknown' if quantity is None else f'{quantity:,}'}"
        for unit, quantity in sorted(billed.units.items())
    ]


def _about_cost(billed: CallInfo | ChargeInfo) -> list[str]:
    if billed.cost_pico_usd is None:
        return [no_price_text(billed.missing_rate) if billed.missing_rate else "no usage"]
    return ["reported cost"] if billed.cost_source == "reported" else []


def _amounts(billed: CallInfo | ChargeInfo) -> dict[str, object]:
    return {
        "cost_usd": exact_usd(billed.cost_pico_usd),
        "known_cost_usd": exact_usd(billed.known_cost_pico_usd),
    }


def _contents(run: RunInfo, children: list[RunInfo]) -> Iterator[Line]:
    steps = (Line(run, step) for step in run.steps)
    charges = (Line(run, charge=charge) for charge in run.charges)
    for line in merge(steps, charges, map(Line, children), key=_position):
        if line.step and (missing := line.step.missing_before):
            first, last = line.step.sequence - missing, line.step.sequence - 1
            which = f"{first} to {last}" if missing > 1 else str(first)
            yield Line(run, problem=f"{counted(missing, 'step')} missing ({which})")
        yield line
    yield from (Line(run, problem=problem) for problem in run.problems)


def _position(line: Line) -> tuple[float, bool]:
    """In time. Of things in the same millisecond, a run's end comes last."""
    if line.step:
        return line.step.at_ms, line.step.type in ("finished", "failed")
    if line.charge:
        return line.charge.at_ms, False
    at_ms = line.run.started_at_ms or line.run.last_event_at_ms
    return at_ms or float("inf"), False
