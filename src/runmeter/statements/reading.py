"""Closed statements, as they were stored."""

import json

from runmeter.contract.identity import encode_identity
from runmeter.history.reports.selection import Arguments, decoded
from runmeter.periods import InvalidQuery, Period, parse_period, parse_zone
from runmeter.sinks.database import Connection
from runmeter.sinks.migrations import require_current_schema
from runmeter.sql import query
from runmeter.statements.model import Closing, Line, Statements
from runmeter.statements.periods import find_closing
from runmeter.statements.stored_terms import Customers, read_terms
from runmeter.statements.terms import Terms

_MAX_LOOK_UPS = 20
_CLOSINGS = """
    SELECT * FROM runmeter.closings JOIN runmeter.terms_versions ON version = terms_version
    ORDER BY number
"""


async def list_closings(connection: Connection) -> list[Closing]:
    """In the order in which they were closed."""
    await require_current_schema(connection)
    return [
        Closing(
            row["number"],
            row["period"],
            Period(row["starts_at"], row["ends_at"], parse_zone(row["tz"])),
            row["terms_version"],
            json.loads(row["lacked"]),
            row["closed_at"],
        )
        for row in await connection.fetch(_CLOSINGS)
    ]


async def read_statements(
    connection: Connection, period: str, *, customers: Customers | None = None
) -> Statements:
    """Those of a closed period. Among `customers`, None stands for spend without one."""
    closings = await list_closings(connection)
    if not (closing := find_closing(closings, period)):
        parse_period(period)
        raise InvalidQuery(
            f"{period} is not closed. `runmeter statement` lists the periods that are, and "
            "`runmeter statement preview` shows any other."
        )
    arguments = Arguments([closing.number])
    sql = query("closed_lines").format(conditions=of_customers(customers, arguments))
    rows = await connection.fetch(sql, *arguments)
    origins = {
        number: (closings[number - 1], await terms_of(connection, closings[number - 1], customers))
        for number in {row["for_closing"] for row in rows}
    }
    lines = []
    for number, stored, provider, item, *counts, cost, minor_amount in rows:
        (origin, terms), customer = origins[number], decoded(stored)
        names = provider, item if provider else decoded(item)
        figures = *counts, int(cost), int(minor_amount)
        lines.append(Line._make((customer, origin, terms.of(customer), *names, *figures)))
    return Statements(closing, lines)


async def terms_of(connection: Connection, closing: Closing, customers: Customers | None) -> Terms:
    terms = await read_terms(connection, version=closing.terms_version, customers=customers)
    assert terms, "a closing refers to its terms, which are never deleted"
    return terms


def of_customers(customers: Customers | None, arguments: Arguments) -> str:
    """A condition on the column `customer`. That on its hash is for the index of closed lines."""
    if customers is None:
        return "true"
    names = arguments.add([encode_identity(c) for c in customers if c is not None], "text[]")
    named = f"customer = ANY({names})"
    if len(customers) <= _MAX_LOOK_UPS:
        named += f" AND hashtext(customer) = ANY(ARRAY(SELECT hashtext(unnest({names}))))"
    return f"({named} OR hashtext(customer) IS NULL)" if None in customers else named
