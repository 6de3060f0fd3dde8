"""The worker process: start-up checks, the stream, its companions, and the way out."""

import asyncio
import gc
import logging
import os
import signal
import threading
import time
from collections.abc import AsyncIterable
from contextlib import ExitStack
from functools import partial

from runmeter.errors import RunmeterError, Unavailable
from runmeter.settings import Settings
from runmeter.sinks.database import Database
from runmeter.sinks.migrations import require_current_schema
from runmeter.sinks.offsets import reconcile
from runmeter.sinks.pruning import prune
from runmeter.stream_processors.ingest import Ingested
from runmeter.stream_processors.worker.faust_app import App
from runmeter.stream_processors.worker.fetch import Fetch
from runmeter.stream_processors.worker.health import Health, serving, watch_progress
from runmeter.stream_processors.worker.metrics import Metrics
from runmeter.stream_processors.worker.pipeline import Pipeline
from runmeter.stream_processors.worker.preflight import check_database, check_kafka

SHUTDOWN_TIMEOUT_S = 8
_PRUNE_INTERVAL_S = 3600
_PRUNE_RETRY_S = 60

log = logging.getLogger("runmeter")


class Worker:
    def __init__(self, settings: Settings, *, prune: bool) -> None:
        self._settings = settings
        self._prunes = prune
        self._database = Database(settings.database_dsn)
        self._pipeline = Pipeline(settings, self._database)
        self._app = App(settings, self._process)
        self._health = Health(
            in_outage=lambda: self._pipeline.in_outage, is_spare=lambda: self._app.is_spare
        )
        self._metrics = Metrics(self._health)

    async def run(self) -> int:
        """Work until SIGTERM, SIGINT or a failure. Returns the exit status."""
        working = asyncio.create_task(self._work())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt, working)
        await asyncio.wait([working])
        error = None if working.cancelled() else _cause(working.exception())
        if isinstance(error, RunmeterError):
            log.error("op=worker status=failed cause=%s", error)
        elif error:
            log.error("op=worker status=failed cause=bug", exc_info=error)
        status = 1 if error else 0
        _exit_at_deadline(status)
        # What is not stored yet was not acknowledged. Leaving the group hands it on at once.
        if self._app.started:
            await self._app.stop()
        await self._database.close()
        log.info("op=worker status=stopped")
        return status

    def _interrupt(self, working: asyncio.Task[None]) -> None:
        if working.cancel():
            _exit_at_deadline(0)

    async def _work(self) -> None:
        with ExitStack() as stack:
            if address := self._settings.metrics_address:
                stack.enter_context(serving(address, self._health, self._metrics.registry))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._health.keep_alive())
                await check_kafka(self._settings)
                await self._pipeline.despite_outages(
                    partial(check_database, self._settings, self._database)
                )
                _spare_the_collector()
                tasks.create_task(self._app.start())
                tasks.create_task(self._app.failure())
                tasks.create_task(watch_progress(self._health, self._settings))
                if self._prunes:
                    tasks.create_task(self._prune_hourly())
                if address:
                    tasks.create_task(self._metrics.follow_loss(self._database))
                topics = ",".join(self._settings.worker_topics)
                log.info(
                    "op=worker status=started topics=%s group=%s", topics, self._settings.group
                )

    async def _process(self, fetches: AsyncIterable[Fetch]) -> None:
        await self._pipeline.run(fetches, self._acknowledge)

    async def _acknowledge(self, fetch: Fetch, ingested: Ingested) -> None:
        next_offsets = {}
        if fetch.survey:
            next_offsets = await self._pipeline.despite_outages(partial(self._reconcile, fetch))
            self._metrics.observe_survey(fetch.survey, next_offsets)
            if not fetch.stuck:
                self._health.note_progress()
        else:
            self._metrics.observe_batch(ingested, len(fetch.messages))
        self._app.acknowledge(fetch, next_offsets)

    async def _reconcile(self, fetch: Fetch) -> dict[tuple[str, int], int]:
        async with self._database.writing() as connection:
            await require_current_schema(connection)
            age_ms = int((time.monotonic() - fetch.began_at) * 1000)
            return await reconcile(connection, fetch.survey, age_ms=age_ms)

    async def _prune_hourly(self) -> None:
        while True:
            try:
                await prune(self._database)
            except Unavailable as error:
                log.warning("op=prune status=failed cause=%s", error)
                await asyncio.sleep(_PRUNE_RETRY_S)
            else:
                await asyncio.sleep(_PRUNE_INTERVAL_S)


def _cause(error: BaseException | None) -> BaseException | None:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _exit_at_deadline(status: int) -> None:
    """In an outage, an orderly stop can wait for ever."""
    deadline = threading.Timer(SHUTDOWN_TIMEOUT_S, os._exit, [status])
    deadline.daemon = True
    deadline.start()


def _spare_the_collector() -> None:
    """The batches in hand stay below this many objects, of which hardly any are in cycles."""
    gc.freeze()
    gc.set_threshold(600_000, 5, 5)
