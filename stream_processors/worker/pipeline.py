"""From fetches to rows, for the worker and for replay."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Callable
from functools import partial
from typing import TypeVar

from runmeter.retries import until_available
from runmeter.settings import Settings
from runmeter.sinks.database import Database
from runmeter.sinks.offsets import add_offsets
from runmeter.stream_processors.decode import Batch, Message, decode
from runmeter.stream_processors.ingest import Ingest, Ingested
from runmeter.stream_processors.worker.reader import Fetch
from runmeter.stream_processors.worker.summaries import Summaries

_SLICE_BYTES = 2**18
_PAUSE_S = 0.001

T = TypeVar("T")
Stored = Callable[[Fetch, Batch, Ingested], Awaitable[None]]


class Pipeline:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.in_outage = False
        self._ingest = Ingest(database)
        self._summaries = Summaries(settings, database)

    async def run(self, fetches: AsyncIterable[Fetch], stored: Stored) -> None:
        """Store each partition's fetches in order.

        Two fetches of different partitions go side by side, as they would on two workers, so that
        one is folded while PostgreSQL writes the other.
        """
        writing: deque[tuple[Fetch, asyncio.Task[None]]] = deque()
        try:
            async with asyncio.TaskGroup() as tasks:
                async for fetch in fetches:
                    batch = await _decode_with_pauses(fetch.messages)
                    while len(writing) > 1 or (writing and not fetch.is_apart_from(writing[0][0])):
                        await writing.popleft()[1]
                    writing.append((fetch, tasks.create_task(self._store(fetch, batch, stored))))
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

    async def _store(self, fetch: Fetch, batch: Batch, stored: Stored) -> None:
        ingested = Ingested(0, 0, [])
        if fetch.stretches:
            # 1. Rows and offsets commit together. After a crash here, the fetch comes again.
            offsets = partial(add_offsets, stretches=fetch.stretches)
            ingested = await self.despite_outages(lambda: self._ingest.store(batch, offsets))
            # 2. After a crash here it comes again too, as duplicates, and is published then.
            await self.despite_outages(lambda: self._summaries.publish(batch))
        # 3. Only now may Kafka hear of it.
        await stored(fetch, batch, ingested)


async def _decode_with_pauses(messages: list[Message]) -> Batch:
    """The pauses let the transaction in progress send its next statement."""
    batch = Batch([], [])
    start = size = 0
    for end, message in enumerate(messages, 1):
        size += len(message.value or b"")
        if size >= _SLICE_BYTES or end == len(messages):
            if start:
                await asyncio.sleep(_PAUSE_S)
            records, rejects = decode(messages[start:end])
            batch.records.extend(records)
            batch.rejects.extend(rejects)
            start, size = end, 0
    return batch
