"""What an answer leaves out, said beside it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from runmeter.formats import counted
from runmeter.history.reports.extent import Extent, KeptLabels
from runmeter.history.reports.selection import IN_SPEND, Arguments, Selection
from runmeter.periods import QUARTER_HOUR, Period, epoch_ms, round_down, round_up, time_of
from runmeter.sinks.database import Connection
from runmeter.sql import query
from runmeter.status import read_worker_troubles

# Of an incomplete turn: something is known to be absent or in conflict, and not just yet to come.
LACKS_EVENTS = (
    "(turn.gap_count > 0 OR turn.missing_children > 0"
    " OR turn.incomplete_runs > turn.unsettled_runs)"
)
# Its root has not ended, and never will: the process that ran it is gone.
IS_ABANDONED = "EXISTS (SELECT FROM runmeter.open_runs WHERE run_key = turn.id AND abandoned)"
_MAY_HAVE_LOST_RUNS = "SELECT runmeter.may_have_lost_runs($1, $2)"


@dataclass(frozen=True)
class Note:
    kind: Literal[
        "beyond_retention",
        "forgotten",
        "not_listed",
        "label_not_kept",
        "tier_not_kept",
        "widened",
        "lag",
        "loss",
        "missing_events",
        "unfinished",
        "left_out",
        "more_groups",
        "unknown_costs",
        "earlier_period",
        "no_rates",
    ]
    text: str

    def __str__(self) -> str:
        return self.text


def started_within(period: Period, arguments: Arguments) -> str:
    if period.is_all_time:
        # Without statistics, the planner would expect few turns between any two times.
        return "true"
    start, end = (arguments.add(moment, "timestamptz") for moment in (period.start, period.end))
    started = "runmeter.time_of(turn.started_at_ms)"
    return f"{started} >= {start} AND {started} < {end}"


def widened(period: Period) -> Note:
    return Note(
        "widened",
        f"Beyond the retention, totals are kept by the quarter hour, so this covers {period}.",
    )


def includes_erased() -> Note:
    return Note(
        "widened",
        "The period cuts a quarter hour with calls of erased turns. They are counted, though "
        "they may have ended just outside the period.",
    )


async def expired_detail(
    connection: Connection, selection: Selection, extent: Extent
) -> list[Note]:
    """Says so if the period had calls of which only the totals are left."""
    if not await has_spend(connection, selection, before=extent.detail_from):
        return []
    text = (
        f"Turns from before {_when(extent.detail_from, selection.period)} are beyond the retention "
        "and are left out. Only their totals are kept, by customer, service, agent, provider, "
        "model, tier and kept label, at the prices of the time."
    )
    return [Note("beyond_retention", text)]


async def forgotten_detail(
    connection: Connection, selection: Selection, extent: Extent, before: datetime | None = None
) -> list[Note]:
    """Says so if single calls are read, up to `before`, from a time that has forgotten ones."""
    start = max(selection.period.start, extent.detail_from)
    end = min(selection.period.end, before or selection.period.end)
    first_ms, last_ms = await forgotten_starts_ms(connection, before=end)
    if first_ms is None or last_ms is None or start >= end:
        return []
    # Counting the calls is slow, and needless if a forgotten turn began in that time.
    if last_ms < epoch_ms(start) or any(name in IN_SPEND for name in selection.filtered):
        start = max(
            round_down(max(start, time_of(first_ms)), QUARTER_HOUR),
            round_up(extent.detail_from, QUARTER_HOUR),
        )
        if not await has_erased_calls(connection, selection, start, round_up(end, QUARTER_HOUR)):
            return []
    text = (
        "Turns of this period were forgotten, and are left out. Only their totals are kept, by "
        "customer, service, agent, provider, model, tier and kept label, at the prices of the time."
    )
    return [Note("forgotten", text)]


async def forgotten_starts_ms(
    connection: Connection, *, before: datetime
) -> tuple[int | None, int | None]:
    [(first_ms, last_ms)] = await connection.fetch(query("report_forgotten"), epoch_ms(before))
    return first_ms, last_ms


async def has_erased_calls(
    connection: Connection, selection: Selection, start: datetime, end: datetime
) -> bool:
    """Whether the totals of these whole quarter hours hold calls whose rows are gone."""
    arguments = Arguments()
    low, high = (arguments.add(epoch_ms(moment), "int8") for moment in (start, end))
    of_calls = [f"at_ms >= {low} AND at_ms < {high}", *selection.conditions(IN_SPEND, arguments)]
    low, high = (arguments.add(moment, "timestamptz") for moment in (start, end))
    of_spend = [f"starts_at >= {low} AND starts_at < {high}"]
    of_spend += selection.conditions(IN_SPEND, arguments, of_spend=True)
    sql = query("report_erased_calls").format(
        of_spend=" AND ".join(of_spend), of_calls=" AND ".join(of_calls)
    )
    return bool(await connection.fetchval(sql, *arguments))


async def expired_labels(
    connection: Connection, selection: Selection, extent: Extent, labels: KeptLabels
) -> list[Note]:
    """Says so if the period had calls whose labels are neither in spend nor in a turn any more."""
    before = min(extent.detail_from, labels.since)
    if not await has_spend(connection, selection, before=before, without=labels):
        return []
    text = (
        f"Some calls from before {_when(before, selection.period)} are left out: their turns are "
        "beyond the retention, and the label was not kept yet."
    )
    return [Note("label_not_kept", text)]


async def absent_runs(connection: Connection, period: Period) -> list[Note]:
    """A run that was lost whole, or still waits, is in no turn, and could match any filter."""
    notes = await worker_lag(connection)
    text = "A producer or Kafka lost events in or near this period, so whole runs may be missing."
    if await connection.fetchval(_MAY_HAVE_LOST_RUNS, period.start, period.end):
        notes.append(Note("loss", text))
    return notes


async def worker_lag(connection: Connection) -> list[Note]:
    text = "The worker is behind or stopped, so recent calls may be missing."
    return [Note("lag", text)] if await read_worker_troubles(connection) else []


async def incomplete_turns(connection: Connection, selection: Selection) -> list[Note]:
    """A missing call could be of any agent or model, so those filters do not narrow this."""
    arguments = Arguments()
    conditions = [started_within(selection.period, arguments)]
    conditions += selection.conditions(selection.of_turns, arguments)
    sql = query("report_incomplete_turns").format(
        lacks_events=LACKS_EVENTS, is_abandoned=IS_ABANDONED, conditions=" AND ".join(conditions)
    )
    [(lacking, unfinished, abandoned)] = await connection.fetch(sql, *arguments)
    notes = []
    if lacking:
        turns = counted(lacking, "turn of this period is", "turns of this period are")
        text = f"{turns} missing events. Calls that never arrived are in no total."
        notes.append(Note("missing_events", text))
    if unfinished:
        turns = counted(unfinished, "turn of this period has", "turns of this period have")
        text = f"{turns} not finished, so more calls may follow."
        if abandoned:
            text = f"{turns} not finished: {abandoned:,} abandoned by a process that stopped"
            rest = unfinished - abandoned
            text += f", and {rest:,} that may make more calls." if rest else "."
        notes.append(Note("unfinished", text))
    return notes


async def has_spend(
    connection: Connection,
    selection: Selection,
    *also: str,
    before: datetime,
    without: KeptLabels | None = None,
) -> bool:
    period, arguments = selection.period, Arguments()
    if period.start >= before:
        return False
    start = arguments.add(round_down(period.start, QUARTER_HOUR), "timestamptz")
    end = arguments.add(min(period.end, before), "timestamptz")
    conditions = [f"starts_at >= {start} AND starts_at < {end}", *also]
    conditions += selection.conditions(IN_SPEND, arguments, of_spend=True)
    if without:
        conditions.append(f"NOT {without.all_in('labels', arguments)}")
    sql = query("report_has_spend").format(conditions=" AND ".join(conditions))
    return bool(await connection.fetchval(sql, *arguments))


def _when(moment: datetime, period: Period) -> str:
    return f"{moment.astimezone(period.zone):%Y-%m-%d %H:%M} ({period.zone})"
