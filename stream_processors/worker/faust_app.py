"""The Faust application: one agent, which stores each fetch and only then acknowledges it.

Faust runs the group, its rebalances and the stream. Its consumer is fed by our Reader, because
by itself it bounds buffers in records and not bytes, drops the records of a recreated topic by
their offsets, and can commit past a record that nobody acknowledged.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

import faust
from aiokafka import AIOKafkaConsumer, errors
from faust.app import BootStrategy as FaustBootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage, StreamT
from mode.utils.futures import maybe_set_exception

from runmeter.errors import InvalidSettings
from runmeter.settings import Settings
from runmeter.stream_processors.worker.cluster import ACCESS_DENIED, reader_options
from runmeter.stream_processors.worker.fetch import Fetch
from runmeter.stream_processors.worker.reader import Reader

_IDLE_S = 0.25
_REFUSALS = (
    *ACCESS_DENIED,
    errors.InconsistentGroupProtocolError,
    errors.InvalidGroupIdError,
    errors.InvalidSessionTimeoutError,
)

log = logging.getLogger("runmeter")

T = TypeVar("T")


class App(faust.App):
    logger = logging.getLogger("faust")

    class BootStrategy(FaustBootStrategy):
        enable_kafka_producer = False
        enable_web = False

    def __init__(
        self, settings: Settings, process: Callable[[StreamT[Fetch]], Coroutine[Any, Any, None]]
    ) -> None:
        super().__init__(
            settings.group,
            key_serializer="raw",
            value_serializer="raw",
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            # One event is a whole fetch.
            stream_buffer_maxsize=1,
            stream_recovery_delay=0,
            broker_commit_interval=0.25,
        )
        self.settings = settings
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        # Without acks=False, Faust acknowledges an event even if its agent raised.
        @self.agent(self.topic(*settings.worker_topics, acks=False), name="meter", concurrency=1)
        async def meter(stream: StreamT[Fetch]) -> None:
            try:
                await process(stream)
            except Exception as error:
                # A restarted agent would go on with the next event, so the process must end.
                self.fail(error)
                await asyncio.Future()

    @property
    def is_spare(self) -> bool:
        """Whether it is in the group, and the other workers have all the partitions."""
        return bool(self.unassigned and not self.rebalancing)

    def acknowledge(self, fetch: Fetch, next_offsets: Mapping[tuple[str, int], int]) -> None:
        thread = cast(_Consumer, self.consumer).thread
        thread.thread_loop.call_soon_threadsafe(thread.acknowledge, fetch, next_offsets)

    async def failure(self) -> None:
        """Wait for the application to fail, and raise the cause."""
        await asyncio.shield(self._failure)

    def fail(self, error: BaseException) -> None:
        """Any thread may call this. The first failure counts."""
        self._failure.get_loop().call_soon_threadsafe(maybe_set_exception, self._failure, error)

    def _crash(self, reason: BaseException) -> None:
        self.fail(reason)
        super()._crash(reason)

    async def on_first_start(self) -> None:
        """Faust would make a data folder here."""

    def _new_transport(self) -> driver.Transport:
        return _Transport(self.conf.broker_consumer, self)


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    """Keeps the group's heartbeat going while the main thread folds."""

    logger = App.logger
    _reader: Reader | None = None
    _fetching: asyncio.Task[Fetch] | None = None

    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        settings = cast(App, self.app).settings
        session_timeout_ms = int(settings.session_timeout_s * 1000)
        return AIOKafkaConsumer(
            **reader_options(settings),
            group_id=settings.group,
            session_timeout_ms=session_timeout_ms,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=session_timeout_ms,
            request_timeout_ms=session_timeout_ms + 5000,
            # Faust cannot rejoin after leaving for this reason, as it would in a long outage.
            max_poll_interval_ms=2**62,
        )

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        reader, self._reader = self._reader, None
        if self._fetching:
            self._fetching.cancel()
        if reader:
            await reader.commit()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self._reader = Reader(self._ensure_consumer()) if assigned else None
        await super().on_partitions_assigned(assigned, generation_id)

    async def fetch(self) -> Fetch | None:
        if not self._reader:
            await asyncio.sleep(_IDLE_S)
            return None
        fetching = self._fetching = asyncio.create_task(self._reader.fetch())
        try:
            await asyncio.wait([fetching])
        finally:
            fetching.cancel()
        return None if fetching.cancelled() else fetching.result()

    def acknowledge(self, fetch: Fetch, next_offsets: Mapping[tuple[str, int], int]) -> None:
        if self._reader:
            self._reader.acknowledge(fetch, next_offsets)

    async def commit_acknowledged(self) -> None:
        if self._reader:
            await self._reader.commit()

    async def check_membership(self) -> None:
        """After a failure to join, aiokafka waits until somebody asks."""
        try:
            self._ensure_consumer()._coordinator.check_errors()
        except _REFUSALS as error:
            refusal = InvalidSettings(f"Kafka refuses to let the worker join its group: {error}")
            cast(App, self.app).fail(refusal)
        except errors.KafkaError as error:
            log.warning("op=join_group status=failed cause=%r", error)

    async def on_thread_stop(self) -> None:
        # aiokafka raises this if it is stopped between two attempts at a fetch.
        with suppress(asyncio.CancelledError):
            await super().on_thread_stop()

    async def run_here(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(coroutine, self.thread_loop)
        )


class _Consumer(driver.Consumer):
    logger = App.logger
    thread: _ConsumerThread

    def _new_consumer_thread(self) -> _ConsumerThread:
        self.thread = _ConsumerThread(self, loop=self.loop, beacon=self.beacon)
        return self.thread

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:
        await self.can_resume_flow.wait()
        generation = self.app.consumer_generation_id
        fetch = await self.thread.run_here(self.thread.fetch())
        if not fetch or not self.flow_active or generation != self.app.consumer_generation_id:
            return  # The next assignment starts from what was committed.
        for place in (fetch.stretches or fetch.survey)[:1]:
            tp = TP(place.topic, place.partition)
            value = cast(bytes, fetch)
            yield (
                tp,
                ConsumerMessage(
                    *tp, 0, 0, 0, [], None, value, None, 0, 0, tp, generation_id=generation
                ),
            )

    async def force_commit(self, *_: Any, **__: Any) -> bool:
        await self.thread.run_here(self.thread.check_membership())
        await self.thread.run_here(self.thread.commit_acknowledged())
        return True

    async def perform_seek(self) -> None:
        """The reader finds its own place."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Our watchdog takes the place of these warnings."""


class _Transport(driver.Transport):
    Consumer = _Consumer
