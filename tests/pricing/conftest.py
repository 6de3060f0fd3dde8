import pytest

from runmeter.sinks.database import Database


@pytest.fixture
async def database(database_url):
    async with Database(database_url) as database:
        yield database
