"""Lists of turns, a page at a time."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

from runmeter.history.reports.extent import Extent
from runmeter.history.reports.figures import (
    FIGURES,
    Behind,
    Counted,
    Figure,
    counted_by_turn,
    with_gone,
)
from runmeter.history.reports.notes import (
    IS_ABANDONED,
    LACKS_EVENTS,
    Note,
    absent_runs,
    expired_detail,
    forgotten_detail,
    started_within,
)
from runmeter.history.reports.selection import OF_CALLS, OF_RUNS, Arguments, Selection
from runmeter.history.reports.turns import Turn
from runmeter.periods import InvalidQuery
from runmeter.sinks.database import Connection
from runmeter.sql import query

# "dearest" is the former name of "most-expensive".
Order = Literal["newest", "most-expensive", "slowest", "dearest"]
TurnStatus = Literal[
    "ok", "error", "unfinished", "abandoned", "missing-events", "unknown-cost", "failed-calls"
]

MAX_PAGE = 1000

_OUTCOME = "runmeter.outcome(turn.execution_status, turn.verification_status)"
_STATUSES = {
    "ok": f"{_OUTCOME} = 'ok'",
    "error": f"{_OUTCOME} = 'error'",
    "unfinished": f"turn.trace_status = 'incomplete' AND NOT {LACKS_EVENTS}",
    "abandoned": f"turn.trace_status = 'incomplete' AND {IS_ABANDONED}",
    "missing-events": f"turn.trace_status = 'incomplete' AND {LACKS_EVENTS}",
    "unknown-cost": "turn.cost_status <> 'known'",
    # Said of the calls that the other filters choose.
    "failed-calls": "true",
}
# What each order sorts by, largest first, and the same of a cursor's number.
ORDERS = {
    "newest": ("runmeter.time_of(turn.started_at_ms)", "runmeter.time_of({}::int8)"),
    "most-expensive": ("turn.known_cost_pico_usd", "{}"),
    "slowest": ("coalesce(turn.finished_at_ms - turn.started_at_ms, -1)", "{}"),
}
# Only a finished turn's cost is in an index. The few open turns are sorted, and merged with those.
_BY_COST: list[tuple[str, ...]] = [
    ("turn.final_cost_pico_usd", "turn.final_cost_pico_usd IS NOT NULL"),
    ("turn.known_cost_pico_usd", "turn.finished_at_ms IS NULL"),
]
# Behind a figure, a turn is as expensive as its part of the figure.
_PLACES_BEHIND = {
    "newest": "turn.started_at_ms",
    "most-expensive": "coalesce(counted.cost, 0)",
    "slowest": ORDERS["slowest"][0],
}
_CURSOR = re.compile(r"([a-z-]{1,20})\.(-?\d{1,40})\.([\w-]{1,64})", re.ASCII)


@dataclass(frozen=True)
class TurnPage:
    turns: list[Turn]
    # Pass this as `after` for the next page. None on the last.
    next: str | None
    notes: list[Note]
    # Set if the list is of the turns behind a figure.
    behind: Behind | None = None


async def list_turns(
    connection: Connection,
    selection: Selection,
    *,
    behind: Figure | None = None,
    missing_rate: str | None = None,
    status: TurnStatus | None = None,
    order: Order = "newest",
    limit: int = 50,
    after: str | None = None,
) -> TurnPage:
    """The turns that began in the period, or those that the figure `behind` counts a part of."""
    if not 1 <= limit <= MAX_PAGE:
        raise InvalidQuery(f"A page holds 1 to {MAX_PAGE:,} turns.")
    order = _current_name(order)
    for choice, known in (
        (order, ORDERS),
        (status or "ok", _STATUSES),
        (behind or "cost", FIGURES),
    ):
        if choice not in known:
            raise InvalidQuery(f"{choice!r} is not one of: {', '.join(known)}.")
    if missing_rate is not None and behind != "no-price":
        raise InvalidQuery("A missing rate narrows only the list behind no-price.")
    extent = await Extent.read(connection)
    pager = _Pager(connection, selection, status, order, limit, after)
    page = await (pager.behind(behind, missing_rate) if behind else pager.began_in_period())
    notes = page.notes or await expired_detail(connection, selection, extent)
    if not behind:
        notes += await forgotten_detail(connection, selection, extent)
    return replace(page, notes=[*notes, *await absent_runs(connection, selection.period)])


@dataclass(frozen=True)
class _Pager:
    connection: Connection
    selection: Selection
    status: TurnStatus | None
    order: str
    limit: int
    after: str | None

    async def began_in_period(self) -> TurnPage:
        arguments, column, limit = Arguments(), ORDERS[self.order][0], self.limit
        conditions = turn_conditions(self.selection, arguments, self.status)
        pages = []
        for sorted_by, *among in _BY_COST if self.order == "most-expensive" else [(column,)]:
            rest = self._after(sorted_by, ORDERS[self.order][1], arguments)
            pages.append(
                f"(SELECT * FROM runmeter.kept_turns AS turn"
                f" WHERE {' AND '.join([*conditions, *among, rest])}"
                f" ORDER BY {sorted_by} DESC, turn.id DESC LIMIT {limit + 1})"
            )
        sql = query("report_turns").format(
            chosen=" UNION ALL ".join(pages), order=f"{column} DESC, turn.id DESC", limit=limit + 1
        )
        rows = await self.connection.fetch(sql, *arguments)
        turns = [Turn.from_row(row, self.selection.period.zone) for row in rows[:limit]]
        if not rows[limit:]:
            return TurnPage(turns, None, [])
        return TurnPage(turns, self._cursor(_place(rows[limit - 1], self.order), turns[-1]), [])

    async def behind(self, figure: Figure, missing_rate: str | None) -> TurnPage:
        arguments, limit = Arguments(), self.limit
        of_calls = FIGURES[figure].in_report is not None
        # Calls that fit the filters are of turns that do.
        fits = _fits(self.selection, arguments, self.status) if self.status or not of_calls else []
        sql = query("report_turns_behind").format(
            counted=counted_by_turn(figure, self.selection, missing_rate, arguments),
            place=_PLACES_BEHIND[self.order],
            conditions=" AND ".join(["true", *fits]),
            after=self._after("place", "{}", arguments),
            limit=limit + 1,
        )
        rows = await self.connection.fetch(sql, *arguments)
        total = Behind(figure, rows[0]["turns"], Counted.of(*rows[0][1:4]))
        if self.status is None and missing_rate is None:
            total = await with_gone(self.connection, total, self.selection)
        turns = await self._turns_of([row for row in rows[:limit] if row["id"]])
        more = self._cursor(int(rows[limit - 1]["place"]), turns[-1]) if rows[limit:] else None
        return TurnPage(turns, more, total.notes(), total)

    async def _turns_of(self, rows: list[Any]) -> list[Turn]:
        parts = {r["id"]: Counted.of(r["count"], r["unknown_costs"], r["cost"]) for r in rows}
        sql = query("report_turns").format(
            chosen="SELECT * FROM runmeter.kept_turns WHERE id = ANY($1::text[])",
            order="array_position($1, id)",
            limit=len(parts),
        )
        found = await self.connection.fetch(sql, list(parts))
        return [Turn.from_row(row, self.selection.period.zone, parts[row["id"]]) for row in found]

    def _cursor(self, place: int, last: Turn) -> str:
        return f"{self.order}.{place}.{last.key}"

    def _after(self, column: str, of_number: str, arguments: Arguments) -> str:
        if not self.after:
            return "true"
        match = _CURSOR.fullmatch(self.after)
        if not match or _current_name(match[1]) != self.order:
            raise InvalidQuery("That is not the cursor of a page in this order.")
        place = of_number.format(arguments.add(Decimal(match[2]), "numeric"))
        key = arguments.add(match[3], "text")
        # The first half is for the index, which has no key in it.
        return f"{column} <= {place} AND ({column} < {place} OR turn.id < {key})"


def turn_conditions(
    selection: Selection, arguments: Arguments, status: TurnStatus | None = None
) -> list[str]:
    """That a row `turn` of kept_turns began in the period, and fits the filters."""
    return [started_within(selection.period, arguments), *_fits(selection, arguments, status)]


def _fits(selection: Selection, arguments: Arguments, status: TurnStatus | None) -> list[str]:
    return [
        *selection.conditions(selection.of_turns, arguments),
        *_has_runs_and_calls(selection, arguments, failed=status == "failed-calls"),
        *([_STATUSES[status]] if status else []),
    ]


def _has_runs_and_calls(selection: Selection, arguments: Arguments, *, failed: bool) -> list[str]:
    """A filter on runs or calls needs only one that fits."""
    of_calls = selection.conditions(OF_CALLS, arguments)
    of_calls += ["stop_reason = 'error'"] if failed else []
    conditions = selection.conditions(OF_RUNS, arguments) + of_calls
    if not conditions:
        return []
    view = "kept_calls" if of_calls else "kept_runs"
    where = " AND ".join(["turn_id = turn.turn_id", *conditions])
    return [f"EXISTS (SELECT FROM runmeter.{view} WHERE {where})"]


def _current_name(order: Any) -> Any:
    return "most-expensive" if order == "dearest" else order


def _place(row: Any, order: str) -> int:
    started, finished = row["started_at_ms"], row["finished_at_ms"]
    places = {
        "newest": started,
        "most-expensive": row["known_cost_pico_usd"],
        "slowest": -1 if finished is None else finished - started,
    }
    return int(places[order])
