"""The way from a figure to the turns behind it.

A figure counts calls that ended in a period, or gaps that were seen in it. The list behind it is
made of the same rows, grouped by turn. So it has a turn that began before the period, and of each
turn only the part that was counted.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from runmeter.formats import cost_text, counted, dollars, exact_usd
from runmeter.history.reports.notes import Note
from runmeter.history.reports.report import ReportReader
from runmeter.history.reports.selection import Arguments, Selection
from runmeter.history.reports.sources import Statement
from runmeter.history.reports.sums import ReportSums
from runmeter.sinks.database import Connection
from runmeter.sql import query

Figure = Literal[
    "cost",
    "model-calls",
    "charges",
    "unknown-cost",
    "no-usage",
    "no-price",
    "failed-calls",
    "unverified",
    "abandoned-runs",
    "missing-events",
    "missing-runs",
    "missing-children",
]


class _Rows(NamedTuple):
    # What is counted, with {s} for the plural's ending.
    noun: str
    condition: str
    # How many of them a report has. None for gaps, which are in no report.
    in_report: Callable[[ReportSums], int] | None = None


FIGURES: dict[str, _Rows] = {
    "cost": _Rows("call{s} or charge{s}", "true", lambda sums: sums.calls + sums.charges),
    "model-calls": _Rows("model call{s}", "sequence > 0", lambda sums: sums.calls),
    "charges": _Rows("charge{s}", "sequence < 0", lambda sums: sums.charges),
    "unknown-cost": _Rows(
        "call{s} or charge{s} of unknown cost",
        "cost_pico_usd IS NULL",
        lambda sums: sums.unknown_costs,
    ),
    "no-usage": _Rows(
        "call{s} without usage",
        "cost_status = 'unknown_usage'",
        lambda sums: sums.calls_without_usage,
    ),
    "no-price": _Rows(
        "call{s} or charge{s} without a price",
        "missing_rate IS NOT NULL",
        lambda sums: sums.calls_without_price + sums.charges_without_price,
    ),
    "failed-calls": _Rows("failed call{s}", "stop_reason = 'error'", lambda s: s.failed_calls),
    "unverified": _Rows(
        "unverified call{s} or charge{s}", "reporter IS NOT NULL", lambda s: s.unverified_calls
    ),
    "abandoned-runs": _Rows("abandoned run{s}", "reason = 'abandoned'"),
    "missing-events": _Rows("run{s} with events missing", "reason = 'missing_events'"),
    "missing-runs": _Rows("run{s} of which nothing arrived", "reason = 'missing_run'"),
    "missing-children": _Rows("run{s} with children missing", "reason = 'missing_children'"),
}
# The figure of each reason in the view `gaps` that has turns.
OF_GAPS: dict[str, Figure] = {
    "abandoned": "abandoned-runs",
    "missing_events": "missing-events",
    "missing_run": "missing-runs",
    "missing_children": "missing-children",
}


@dataclass(frozen=True)
class Counted:
    """What a figure counts, of one turn or of a whole list. Gaps have no cost."""

    count: int
    unknown_costs: int
    known_cost_usd: Decimal | None
    known_cost_pico_usd: int | None

    @classmethod
    def of(cls, count: Any, unknown_costs: Any, cost: Any) -> "Counted":
        pico_usd = None if cost is None else int(cost)
        return cls(int(count), int(unknown_costs), exact_usd(pico_usd), pico_usd)

    @property
    def cost_text(self) -> str:
        return cost_text(self.known_cost_pico_usd, partial=self.unknown_costs > 0)


@dataclass(frozen=True)
class Behind:
    """What all pages of a list add up to. With `gone`, that is the figure."""

    figure: Figure
    turns: int
    listed: Counted
    # The calls and charges that the figure has of turns that have expired or were forgotten.
    gone: int = 0
    # Their known cost, if the figure is an amount.
    gone_cost_pico_usd: int | None = None

    @property
    def has_cost(self) -> bool:
        return FIGURES[self.figure].in_report is not None

    def count_text(self, count: int) -> str:
        return f"{count:,} {FIGURES[self.figure].noun.format(s='' if count == 1 else 's')}"

    def notes(self) -> list[Note]:
        cost = f" ({dollars(self.gone_cost_pico_usd)})" if self.gone_cost_pico_usd else ""
        text = (
            f"The figure also has {self.count_text(self.gone)}{cost} of turns that have expired "
            "or were forgotten. Only their totals are kept."
        )
        return [Note("not_listed", text)] if self.gone else []

    def __str__(self) -> str:
        text = f"{self.count_text(self.listed.count)} in {counted(self.turns, 'turn')}"
        return f"{text}: {self.listed.cost_text}" if self.has_cost and self.turns else text


def counted_by_turn(
    figure: Figure, selection: Selection, missing_rate: str | None, arguments: Arguments
) -> str:
    """SQL with a row for each turn: turn_id, count, unknown_costs and cost."""
    rows, period = FIGURES[figure], selection.period
    if rows.in_report:
        conditions = [rows.condition]
        if missing_rate is not None:
            # No name holds a NUL, and PostgreSQL would refuse one.
            rate = arguments.add(missing_rate.replace("\0", "%00"), "text")
            conditions.append(f"missing_rate = {rate}")
        statement = Statement(selection, (), [], arguments=arguments)
        return statement.of_calls("report_calls_by_turn", [(period.start, period.end)], *conditions)
    start, end = (arguments.add(moment, "timestamptz") for moment in (period.start, period.end))
    return query("report_gaps_by_turn").format(condition=rows.condition, start=start, end=end)


async def with_gone(connection: Connection, behind: Behind, selection: Selection) -> Behind:
    """What a report has beyond the list is of turns that are gone."""
    in_report = FIGURES[behind.figure].in_report
    if in_report is None:
        return behind
    reader = ReportReader(connection, selection)
    await reader.groups()
    total, listed = reader.total, behind.listed
    gone, cost = in_report(total) - listed.count, await _cost_of(behind.figure, reader)
    gone_cost = None if cost is None else cost - (listed.known_cost_pico_usd or 0)
    return replace(behind, gone=gone, gone_cost_pico_usd=gone_cost)


async def _cost_of(figure: Figure, reader: ReportReader) -> int | None:
    """None for a figure that is only a count."""
    whole = reader.total.known_cost_pico_usd or 0
    if figure not in ("charges", "model-calls"):
        return {"cost": whole, "unverified": reader.total.unverified_cost_pico_usd}.get(figure)
    charges = await reader.charges_cost_pico_usd()
    return charges if charges is None or figure == "charges" else whole - charges
