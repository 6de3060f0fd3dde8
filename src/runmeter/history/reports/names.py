"""The values that a dimension has had, to suggest as filters."""

from runmeter.contract.identity import decode_identity
from runmeter.history.reports.notes import started_within
from runmeter.history.reports.selection import (
    IN_SPEND,
    OF_CALLS,
    Arguments,
    Selection,
    check_dimension,
    join_pair,
    value_sql,
)
from runmeter.periods import DAY, round_down
from runmeter.sinks.database import Connection
from runmeter.sinks.migrations import require_current_schema
from runmeter.sql import query

MAX_NAMES = 20
# Only so many of the newest turns are searched, which keeps typing quick at any size.
_RECENT_TURNS = 5000


async def suggest_names(
    connection: Connection, selection: Selection, dimension: str, text: str = ""
) -> list[str]:
    """Those of the period that hold `text`, in any case. For `label`, they are KEY=VALUE."""
    if dimension != "label":
        check_dimension(dimension)
    await require_current_schema(connection)
    arguments, period = Arguments(), selection.period
    if dimension in (*IN_SPEND, "tier"):
        end = arguments.add(period.end, "timestamptz")
        start = arguments.add(round_down(period.start, DAY), "timestamptz")
        conditions = [f"starts_at >= {start} AND starts_at < {end}"]
        conditions += selection.conditions(IN_SPEND, arguments, of_spend=True)
        source = f"runmeter.spend_by_day WHERE {' AND '.join(conditions)}"
        names = f"SELECT NULL::text AS key, {dimension} AS name FROM {source}"
    else:
        conditions = [started_within(period, arguments)]
        conditions += selection.conditions(selection.of_turns, arguments)
        source = (
            f"(SELECT * FROM runmeter.kept_turns AS turn WHERE {' AND '.join(conditions)}"
            f" ORDER BY runmeter.time_of(started_at_ms) DESC LIMIT {_RECENT_TURNS}) AS turn"
        )
        if dimension == "label":
            names = f"SELECT key, value AS name FROM {source}, jsonb_each_text(labels)"
        else:
            names = (
                f"SELECT NULL::text AS key, {value_sql(dimension, arguments)} AS name FROM {source}"
            )
    wanted = arguments.add(text.strip().replace("\0", "%00"), "text")
    sql = query("report_names").format(names=names, wanted=wanted, limit=MAX_NAMES)
    found = []
    for key, stored in await connection.fetch(sql, *arguments):
        name = stored if dimension in OF_CALLS else decode_identity(stored)
        found.append(name if key is None else join_pair(decode_identity(key), name))
    return found
