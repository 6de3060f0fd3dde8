import pytest

from runmeter import AsyncHistory
from tests import wire
from tests.retention.stored import publish_prices


@pytest.fixture
async def store(database_url):
    """Ingests segments as one record, into a database that has prices."""
    await publish_prices(database_url)

    async def store_segments(*segments, **fields):
        return await wire.store(database_url, wire.record(*segments, **fields))

    return store_segments


@pytest.fixture
async def history(database_url):
    async with AsyncHistory(database_url) as history:
        yield history
