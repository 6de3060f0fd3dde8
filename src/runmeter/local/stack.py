"""The whole pipeline on this machine: Kafka, an initialised PostgreSQL and a worker."""

import asyncio
import logging
import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runmeter import Meter
from runmeter.errors import Unavailable
from runmeter.local.folder import KAFKA, POSTGRES
from runmeter.local.kafka import Kafka
from runmeter.local.postgres import Postgres
from runmeter.local.process import Process
from runmeter.settings import Settings
from runmeter.sinks.database import Database
from runmeter.sinks.retention import Retention
from runmeter.stream_processors.lag import group_lag

_RETENTION = Retention.parse("30d")
_STALL_TIMEOUT_S = 120
# -P keeps a module in the user's working folder from passing for one of ours.
_RUNMETER = (sys.executable, "-P", "-m", "runmeter")

log = logging.getLogger(__name__)


@dataclass
class Stack:
    # The settings that lead to this stack, as environment variables.
    variables: dict[str, str]
    servers: list[Process]
    worker: Process | None = None

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.variables}

    @property
    def settings(self) -> Settings:
        return Settings.load(**self._options)

    @property
    def _options(self) -> dict[str, Any]:
        return {name.removeprefix("RUNMETER_").lower(): v for name, v in self.variables.items()}

    @contextmanager
    def meter(self, service: str) -> Iterator[Meter]:
        """A meter on this stack. By the end of the block, Kafka has all of its events."""
        with Meter(service=service, **self._options) as meter:
            yield meter
            meter.close(_STALL_TIMEOUT_S)
            stats = meter.stats()
            if stats.delivered < stats.emitted:
                raise Unavailable(f"Kafka did not take every event: {stats.last_error}")

    def check(self) -> None:
        """Raise if any part has died."""
        for process in filter(None, [*self.servers, self.worker]):
            process.check()

    def drain(self) -> None:
        """Wait until the worker has stored everything that Kafka holds."""
        lowest, deadline = math.inf, math.inf
        while self.worker:
            self.check()
            lag = sum(asyncio.run(group_lag(self.settings)).values())
            if lag == 0:
                return
            if lag < lowest:
                lowest, deadline = lag, time.monotonic() + _STALL_TIMEOUT_S
            elif time.monotonic() > deadline:
                raise self.worker.failure(f"is not catching up: {lag} records are left in Kafka")
            time.sleep(0.25)


@contextmanager
def running_stack(
    folder: Path, *, prices: Path | None = None, worker: bool = True
) -> Iterator[Stack]:
    with ExitStack() as cleanup:
        log.info("Starting Apache Kafka and PostgreSQL")
        kafka = Kafka(folder / KAFKA)
        cleanup.callback(kafka.stop)
        kafka.launch()
        postgres = cleanup.enter_context(Postgres(folder / POSTGRES))
        kafka.start()

        stack = Stack(_variables(kafka, postgres), [kafka.brokers[0].process, postgres.process])
        _initialise(stack, folder, prices)
        if worker:
            stack.worker = _runmeter(stack, folder, "worker")
            cleanup.callback(stack.worker.stop)
        yield stack


def _variables(kafka: Kafka, postgres: Postgres) -> dict[str, str]:
    variables = {"RUNMETER_URL": kafka.url, "RUNMETER_DATABASE_URL": postgres.url}
    # The user's shell may be set up for real servers, which have TLS.
    if (
        Settings.load(url=kafka.url, database_url=postgres.url).kafka_security_protocol
        != "PLAINTEXT"
    ):
        variables["RUNMETER_KAFKA_SECURITY_PROTOCOL"] = "PLAINTEXT"
    if "PGSSLMODE" in os.environ:
        variables["RUNMETER_DATABASE_URL"] += "?sslmode=disable"
    return variables


def _initialise(stack: Stack, folder: Path, prices: Path | None) -> None:
    retention = asyncio.run(_stored_retention(stack.settings)) or _RETENTION
    options = [f"--retention={_duration(retention)}", f"--retention-from={retention.counted_from}"]
    init = _runmeter(stack, folder, "init", *options, *([f"--prices={prices}"] if prices else []))
    init.wait()


async def _stored_retention(settings: Settings) -> Retention | None:
    async with Database(settings.database_dsn) as database, database.reading() as connection:
        if not await connection.fetchval("SELECT to_regclass('runmeter.retention') IS NOT NULL"):
            return None
        row = await connection.fetchrow("SELECT duration_ms, counted_from FROM runmeter.retention")
    return Retention(*row) if row else None


def _duration(retention: Retention) -> str:
    """The text that `Retention.parse` made this from."""
    units = {unit: Retention.parse(f"1{unit}").duration_ms for unit in "wdhms"}
    unit = next(unit for unit, ms in units.items() if retention.duration_ms % ms == 0)
    return f"{retention.duration_ms // units[unit]}{unit}"


def _runmeter(stack: Stack, folder: Path, command: str, *options: str) -> Process:
    return Process(
        f"runmeter {command}",
        [*_RUNMETER, command, *options],
        log_path=folder / f"{command}.log",
        env=stack.environment,
    )
