"""The batch step, for the worker and direct mode alike: lock, load, fold, write, commit."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

from runmeter.sinks import writer
from runmeter.sinks.database import Connection, Contended, Database, Refused
from runmeter.sinks.loader import lock_and_load
from runmeter.sinks.migrations import require_current_schema
from runmeter.sinks.price_registry import PriceRegistry
from runmeter.stream_processors.decode import Batch, Reject
from runmeter.stream_processors.fold.batch import Changes, fold

_ATTEMPTS_WHEN_CONTENDED = 5

log = logging.getLogger("runmeter")

Epilogue = Callable[[Connection], Awaitable[None]]


class Ingested(NamedTuple):
    """What a batch added. The rest of its events were duplicates, or belong to deleted turns."""

    events: int
    calls_without_price: int
    rejects: list[Reject]


class Ingest:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._prices = PriceRegistry()
        # Staggers batches that are stored side by side: one folds while another's spend is added.
        self._folding = asyncio.Lock()

    async def store(self, batch: Batch, epilogue: Epilogue | None = None) -> Ingested:
        """Store a batch, or raise Unavailable. Either way, storing it again changes nothing more.

        `epilogue` runs at the end of the transaction that completes the batch.
        """
        committed = await self._isolating_refusals(batch, epilogue)
        rejects = [reject for changes in committed for reject in changes.rejects]
        if rejects:
            first = rejects[0]
            log.warning(
                "op=usage_persist status=rejected count=%d reason=%s fields=%s position=%s",
                *(len(rejects), first.reason, first.fields, first.message.position),
            )
        return Ingested(
            events=sum(changes.events_by_producer.total() for changes in committed),
            calls_without_price=sum(
                spend.calls_without_price
                for changes in committed
                for spend in changes.spend.values()
            ),
            rejects=rejects,
        )

    async def _isolating_refusals(self, batch: Batch, epilogue: Epilogue | None) -> list[Changes]:
        """Halve a batch that PostgreSQL refuses, until the record at fault stands alone."""
        try:
            return [await self._despite_contention(batch, epilogue)]
        except Refused:
            if not batch.records:
                raise
        if len(batch.records) == 1:
            refusal = Reject(batch.records[0][0], "refused_by_database")
            return await self._isolating_refusals(Batch([], [*batch.rejects, refusal]), epilogue)
        middle = len(batch.records) // 2
        return [
            *await self._isolating_refusals(Batch(batch.records[:middle], []), None),
            *await self._isolating_refusals(Batch(batch.records[middle:], batch.rejects), epilogue),
        ]

    async def _despite_contention(self, batch: Batch, epilogue: Epilogue | None) -> Changes:
        for _ in range(_ATTEMPTS_WHEN_CONTENDED - 1):
            with suppress(Contended):
                return await self._transact(batch, epilogue)
        return await self._transact(batch, epilogue)

    async def _transact(self, batch: Batch, epilogue: Epilogue | None) -> Changes:
        """A crash anywhere in here leaves nothing behind; after the commit, only duplicates."""
        async with AsyncExitStack() as transaction:
            async with self._folding:
                connection = await transaction.enter_async_context(self._database.writing())
                await require_current_schema(connection)
                prices = await self._prices.history(connection)
                stored = await lock_and_load(connection, batch)
                now_ms = await connection.fetchval("SELECT runmeter.now_ms()")

                changes = fold(batch, stored, prices, now_ms)
                changes.rejects += batch.rejects

                await writer.write_turns(connection, stored, changes)
                await writer.write_rejects(connection, changes.rejects, now_ms)
                await writer.write_ledger(connection, batch, changes, now_ms)
            await writer.write_spend(connection, changes.spend)
            if epilogue:
                await epilogue(connection)
        return changes
