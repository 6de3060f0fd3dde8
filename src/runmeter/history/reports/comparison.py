"""Releases or agents side by side: how their turns ended, and what they cost and took."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from runmeter.formats import cost_text, counted, dollars, duration_text, exact_usd
from runmeter.history.reports.extent import Extent
from runmeter.history.reports.listing import MAX_PAGE, turn_conditions
from runmeter.history.reports.notes import Note, absent_runs, expired_detail, forgotten_detail
from runmeter.history.reports.parts import share_text
from runmeter.history.reports.selection import (
    OF_CALLS,
    OF_RUNS,
    TIME_UNITS,
    Arguments,
    Selection,
    decoded,
    parse_grouping,
    value_sql,
)
from runmeter.periods import DAY, InvalidQuery, Period, epoch_ms
from runmeter.sinks.database import Connection
from runmeter.sql import query

COLUMNS = (
    *("turns", "finished_turns", "successful_turns", "success_rate", "turns_of_unknown_cost"),
    *("known_cost_usd", "cost_per_success_usd", "known_cost_per_success_usd"),
    *("cost_p50_usd", "cost_p95_usd", "duration_p50_ms", "duration_p95_ms"),
    *("first_token_p50_ms", "first_token_p95_ms", "timed_calls"),
)


class Percentiles(NamedTuple):
    """Values that occurred: half, and 95%, were no higher. None if there was none."""

    p50: int | None = None
    p95: int | None = None


@dataclass(frozen=True)
class ComparedGroup:
    """All but `turns` is of the finished turns, because the others have no ending or cost yet."""

    key: dict[str, str | None]
    turns: int
    finished_turns: int
    successful_turns: int
    turns_of_unknown_cost: int
    # None if nothing is priced.
    known_cost_pico_usd: int | None
    # Of the turns whose whole cost is known.
    cost_pico_usd: Percentiles
    duration_ms: Percentiles
    # Of those of the turns' calls that have such a time.
    first_token_ms: Percentiles
    timed_calls: int

    @property
    def success_rate(self) -> float | None:
        return self.successful_turns / self.finished_turns if self.finished_turns else None

    @property
    def known_cost_per_success_pico_usd(self) -> int | None:
        """What failed turns cost is spread over the successful ones."""
        cost, successes = self.known_cost_pico_usd, self.successful_turns
        return (2 * cost + successes) // (2 * successes) if cost is not None and successes else None

    @property
    def cost_per_success_pico_usd(self) -> int | None:
        return None if self.turns_of_unknown_cost else self.known_cost_per_success_pico_usd

    def as_row(self) -> dict[str, Any]:
        row: dict[str, Any] = vars(self) | {
            "success_rate": self.success_rate,
            "known_cost_usd": exact_usd(self.known_cost_pico_usd),
            "cost_per_success_usd": exact_usd(self.cost_per_success_pico_usd),
            "known_cost_per_success_usd": exact_usd(self.known_cost_per_success_pico_usd),
        }
        for index, name in enumerate(Percentiles._fields):
            row[f"cost_{name}_usd"] = exact_usd(self.cost_pico_usd[index])
            row[f"duration_{name}_ms"] = self.duration_ms[index]
            row[f"first_token_{name}_ms"] = self.first_token_ms[index]
        return self.key | {name: row[name] for name in COLUMNS}

    def as_text(self) -> dict[str, str]:
        """The figures for people, under their headings."""
        is_partial = self.turns_of_unknown_cost > 0
        each = cost_text(self.known_cost_per_success_pico_usd, partial=is_partial)
        p50, p95 = (dollars(cost) if self.finished_turns else "-" for cost in self.cost_pico_usd)
        return {
            "turns": f"{self.turns:,}",
            "success": "-" if self.success_rate is None else share_text(self.success_rate),
            "cost per success": each if self.successful_turns else "-",
            "cost p50": p50,
            "cost p95": p95,
            "took p50": duration_text(self.duration_ms.p50),
            "took p95": duration_text(self.duration_ms.p95),
            "first token p50": duration_text(self.first_token_ms.p50),
            "first token p95": duration_text(self.first_token_ms.p95),
            "unknown cost": f"{self.turns_of_unknown_cost:,}",
        }


@dataclass(frozen=True)
class Comparison:
    """The groups with the most turns come first."""

    period: Period
    by: tuple[str, ...]
    groups: list[ComparedGroup]
    notes: list[Note]


async def read_comparison(
    connection: Connection, selection: Selection, by: str | Iterable[str], *, limit: int = 50
) -> Comparison:
    """Of the turns that began in the period. A turn's agent and service are its root run's."""
    names = parse_grouping(by)
    if not names or {*names} & {*TIME_UNITS, *OF_CALLS}:
        raise InvalidQuery(
            "Compare by what a whole turn has, such as agent, service, customer or label:release."
        )
    if not 1 <= limit <= MAX_PAGE:
        raise InvalidQuery(f"A comparison holds 1 to {MAX_PAGE:,} groups.")
    extent = await Extent.read(connection)
    notes = await expired_detail(connection, selection, extent)
    notes += await forgotten_detail(connection, selection, extent)
    arguments = Arguments()
    conditions = [
        *turn_conditions(selection, arguments),
        # Or else a turn would come in under another agent, for having a child that fits.
        *selection.conditions([name for name in names if name in OF_RUNS], arguments),
    ]
    sql = query("report_comparison").format(
        values=", ".join(
            f'{value_sql(name, arguments)} COLLATE "C" AS key{n}' for n, name in enumerate(names)
        ),
        keys=", ".join(f"key{n}" for n in range(len(names))),
        conditions=" AND ".join(conditions),
        # No call ends before its turn begins, but a child's clock may be wrong.
        calls_from_ms=arguments.add(epoch_ms(selection.period.start - DAY), "int8"),
        limit=limit,
    )
    rows = await connection.fetch(sql, *arguments)
    groups = [_group(names, row) for row in rows]
    notes += await absent_runs(connection, selection.period)
    notes += _left_out(groups, rows[0]["groups"] if rows else 0)
    return Comparison(selection.period, names, groups, notes)


def _group(names: tuple[str, ...], row: Any) -> ComparedGroup:
    cost = int(row["known_cost_pico_usd"] or 0)
    has_cost = cost or (row["finished_turns"] and not row["turns_of_unknown_cost"])
    return ComparedGroup(
        dict(zip(names, map(decoded, row["key"]), strict=True)),
        row["turns"],
        row["finished_turns"],
        row["successful_turns"],
        row["turns_of_unknown_cost"],
        cost if has_cost else None,
        Percentiles(*map(int, row["costs"] or ())),
        Percentiles(*row["durations"] or ()),
        Percentiles(*row["first_tokens"] or ()),
        row["timed_calls"] or 0,
    )


def _left_out(groups: list[ComparedGroup], all_groups: int) -> list[Note]:
    notes = []
    if unfinished := sum(group.turns - group.finished_turns for group in groups):
        turns = counted(unfinished, "turn has", "turns have")
        notes.append(Note("left_out", f"{turns} not finished, and only the count includes those."))
    if unknown := sum(group.turns_of_unknown_cost for group in groups):
        text = (
            f"The cost of {counted(unknown, 'turn')} is unknown. The percentiles of cost leave "
            "those out, and the cost for each success is at least what is shown."
        )
        notes.append(Note("unknown_costs", text))
    if all_groups > len(groups):
        text = f"Of {all_groups:,} groups, these are the {len(groups):,} with the most turns."
        notes.append(Note("more_groups", text))
    return notes
