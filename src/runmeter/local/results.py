"""What the demo prints, read from the same views that users query."""

from decimal import Decimal

from runmeter.errors import Unavailable
from runmeter.formats import Row, dollars
from runmeter.settings import Settings
from runmeter.sinks.database import Database

_TURNS = (
    "SELECT * FROM runmeter.agent_usage_turns WHERE id = ANY($1) ORDER BY array_position($1, id)"
)
_CUSTOMERS = """
    SELECT customer, sum(calls) AS calls, sum(known_cost_pico_usd) AS cost,
        sum(calls_without_usage) AS without_usage, sum(calls_without_price) AS without_price
    FROM runmeter.spend GROUP BY customer ORDER BY cost DESC NULLS LAST
"""


async def read_results(settings: Settings, samples: dict[str, str]) -> tuple[list[Row], list[Row]]:
    """A row for each sample turn, and a row for each customer."""
    async with Database(settings.database_dsn) as database, database.reading() as connection:
        turns = await connection.fetch(_TURNS, list(samples))
        customers = await connection.fetch(_CUSTOMERS)
    if len(turns) != len(samples):
        raise Unavailable(f"Only {len(turns)} of {len(samples)} sample runs reached PostgreSQL.")
    return (
        [_turn_row(dict(turn), samples[turn["id"]]) for turn in turns],
        [_customer_row(dict(customer)) for customer in customers],
    )


def _turn_row(turn: Row, about: str) -> Row:
    cost = _dollars(turn["known_cost_pico_usd"])
    if turn["cost_status"] != "known":
        cost = turn["cost_status"].replace("_", " ")
        if turn["known_cost_pico_usd"]:
            cost += f", at least {_dollars(turn['known_cost_pico_usd'])}"
    return {
        "agent": turn["agent"],
        "shows": about,
        "outcome": turn["outcome"],
        "calls": turn["call_count"],
        "tokens": turn["total_tokens"],
        "cost": cost,
    }


def _customer_row(customer: Row) -> Row:
    return {
        "customer": customer["customer"],
        "calls": customer["calls"],
        "known cost": _dollars(customer["cost"]),
        "calls without usage": customer["without_usage"],
        "calls without a price": customer["without_price"],
    }


def _dollars(pico_usd: Decimal | None) -> str:
    return dollars(None if pico_usd is None else int(pico_usd))
