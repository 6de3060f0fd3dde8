"""From fetches to rows, for the worker and for replay."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable
from functools import partial
from typing import TypeVar

from runmeter.retries import until_available
from runmeter.settings import Settings
from runmeter.sinks.database import Database
from runmeter.sinks.offsets import add_offsets
from runmeter.stream_processors.ingest import Earlier, Ingest, Ingested
from runmeter.stream_processors.worker.fetch import Fetch
from runmeter.stream_processors.worker.summaries import Summaries

# One is folded while one is written, and the third covers their waits.
_SIDE_BY_SIDE = 3

T = TypeVar("T")
Stored = Callable[[Fetch, Ingested], Awaitable[None]]


class Pipeline:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.in_outage = False
        self._ingest = Ingest(database)
        self._summaries = Summaries(settings, database)

    async def run(self, fetches: AsyncIterable[Fetch], stored: Stored) -> None:
        """Store each partition's fetches in order.

        Fetches of different partitions go side by side, as they would on several workers.
        """
        storing: dict[Earlier, Fetch] = {}
        try:
            async with asyncio.TaskGroup() as tasks:
                async for fetch in fetches:
                    earlier = [t for t, other in storing.items() if fetch.must_follow(other)]
                    task = tasks.create_task(self._store(fetch, earlier, stored))
                    storing[task] = fetch
                    task.add_done_callback(storing.pop)
                    # A survey only waits, so one may come on top.
                    while len(storing) >= _SIDE_BY_SIDE + any(f.survey for f in storing.values()):
                        await asyncio.wait(storing, return_when=asyncio.FIRST_COMPLETED)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            await self._summaries.close()

    async def despite_outages(self, step: Callable[[], Awaitable[T]]) -> T:
        async for attempt in until_available():
            with attempt:
                result = await step()
            self.in_outage = bool(
                attempt.retry_state.outcome and attempt.retry_state.outcome.failed
            )
        return result

    async def _store(self, fetch: Fetch, earlier: list[Earlier], stored: Stored) -> None:
        ingested = Ingested()
        if fetch.stretches:
            # 1. Rows and offsets commit together. After a crash here, the fetch comes again.
            offsets = partial(add_offsets, stretches=fetch.stretches)
            store = partial(self._ingest.store, fetch.messages, after=earlier, epilogue=offsets)
            ingested = await self.despite_outages(store)
            # 2. After a crash here it comes again too, as duplicates, and is published then.
            await self.despite_outages(partial(self._summaries.publish, ingested.run_keys))
        # 3. Only now may Kafka hear of it.
        await asyncio.gather(*earlier)
        await stored(fetch, ingested)
