from functools import partial

import pytest

from runmeter import PriceSchedule
from runmeter.sinks.database import Database
from runmeter.sinks.price_registry import publish
from tests import wire

PRICES = """
version = 1

[prices."openai/gpt-4o"]
input_micro_usd_per_million = 2_500_000
output_micro_usd_per_million = 10_000_000
cache_read_micro_usd_per_million = 1_250_000

[prices."openai/gpt-4o-mini"]
input_micro_usd_per_million = 150_000
output_micro_usd_per_million = 600_000
"""


@pytest.fixture
async def prices(database_url, tmp_path):
    path = tmp_path / "prices.toml"
    path.write_text(PRICES)
    schedule = PriceSchedule.load(path)
    async with Database(database_url) as database:
        await publish(database, schedule)
    return schedule


@pytest.fixture
def store(database_url, prices):
    """Ingests records as one batch, into a database that has PRICES."""
    return partial(wire.store, database_url)


@pytest.fixture
def summary(rows):
    def of(segment):
        (row,) = rows("SELECT * FROM runmeter.run_summaries WHERE run_key = $1", segment["run_key"])
        return row

    return of


@pytest.fixture
def turn(rows):
    def of(root):
        (row,) = rows("SELECT * FROM runmeter.agent_usage_turns WHERE id = $1", root["run_key"])
        return row

    return of
