import asyncio

from runmeter.settings import Settings
from runmeter.sinks.database import Database
from runmeter.sinks.offsets import Sighting, Stretch
from runmeter.stream_processors.decode import Message
from runmeter.stream_processors.worker.pipeline import Pipeline
from runmeter.stream_processors.worker.reader import Fetch
from tests.wire import record, run


def fetch_of(partition, offset):
    message = Message(record(run()), "events", partition, offset, 0)
    return Fetch(None, [message], [Stretch("events", "id", partition, offset, offset + 1)])


async def test_only_fetches_of_different_partitions_overtake_each_other(database_url, rows):
    survey = Fetch(None, survey=[Sighting("events", "id", 2, 0, 0, 0, False)])
    fetches = [fetch_of(0, 0), fetch_of(1, 0), fetch_of(0, 1), fetch_of(0, 2), survey]
    acknowledged, overtaken = [], asyncio.Event()

    async def stream():
        for fetch in fetches:
            yield fetch

    async def stored(fetch, batch, ingested):
        place = fetches.index(fetch)
        if place == 0:
            await asyncio.wait_for(overtaken.wait(), 30)
        # Time for a later fetch to get ahead, if it were let.
        await asyncio.sleep(0.2 if place in (2, 3) else 0)
        acknowledged.append(place)
        overtaken.set()

    async with Database(database_url) as database:
        await Pipeline(Settings(), database).run(stream(), stored)

    assert acknowledged == [1, 0, 2, 3, 4]
    assert len(rows("SELECT FROM runmeter.run_summaries")) == 4
