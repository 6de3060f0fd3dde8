"""One installation of runmeter under live traffic: what the faults are done to."""

import asyncio
import os
import time
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

import asyncpg
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from runmeter.local.kafka import Kafka
from runmeter.local.postgres import Postgres
from runmeter.local.process import Process
from tests.chaos.auditor.evidence import Evidence
from tests.chaos.crew import HERE, RUNMETER, Agents, Worker, ended
from tests.chaos.proxy import Traps, proxy
from tests.chaos.topic import PARTITIONS, Topic

PRICES = [HERE / "prices-1.toml", HERE / "prices-2.toml"]
STEADY_AGENTS = 3
# Shorter than Kafka's defaults, so that more faults fit in a minute.
_QUICK_FAILOVER = {"broker.heartbeat.interval.ms": 500, "broker.session.timeout.ms": 4000}
_CAUGHT_UP = "SELECT count(*) FROM runmeter.current_offsets WHERE caught_up_at_ms > $1"

_once_it_is_back = retry(
    retry=retry_if_exception_type(
        (OSError, asyncpg.OperatorInterventionError, asyncpg.PostgresConnectionError)
    ),
    wait=wait_fixed(0.3),
    stop=stop_after_delay(120),
    reraise=True,
)


@contextmanager
def servers(folder):
    kafka = Kafka(folder / "kafka", brokers=3, properties=_QUICK_FAILOVER)
    try:
        kafka.launch()
        with Postgres(folder / "postgres", settings={"max_wal_size": "128MB"}) as postgres:
            kafka.start()
            yield kafka, postgres
    finally:
        kafka.kill()


class Site:
    """`name` is that of its database, topic, group and folder."""

    def __init__(self, kafka, postgres, folder, *, name, seed, events_per_s, longest_pause_s):
        self.kafka, self.postgres, self.name = kafka, postgres, name
        self.folder = folder / name
        self.folder.mkdir()
        self.database_url = postgres.url_of(name)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("RUNMETER_")} | {
            "RUNMETER_URL": kafka.url,
            "RUNMETER_DATABASE_URL": self.database_url,
            "RUNMETER_TOPIC": name,
            "RUNMETER_GROUP": name,
            "RUNMETER_SESSION_TIMEOUT_S": "6",
        }
        self.topic = Topic(kafka.servers, name)
        self.traps = Traps()
        self.agents = Agents(self.folder, self.env, seed)
        self.events_per_s, self.longest_pause_s = events_per_s, longest_pause_s
        self.steady, self.workers = [], []
        # Misconduct that leaves no trace in the database.
        self.complaints = []

    @asynccontextmanager
    async def running(self, *, workers=2, worker_command=(*RUNMETER, "worker")):
        """The last of `self.workers` is a spare, which is off duty."""
        await self._install()
        async with AsyncExitStack() as stack:
            for number in range(workers + 1):
                worker = Worker(f"worker-{number}", worker_command, self.folder, self.complaints)
                port = await stack.enter_async_context(
                    proxy(worker, self.traps, self.postgres.port)
                )
                url = self.database_url.replace(f":{self.postgres.port}/", f":{port}/")
                worker.env = self.env | {"RUNMETER_DATABASE_URL": f"{url}?sslmode=disable"}
                worker.on_duty = number < workers
                stack.callback(worker.kill)
                self.workers.append(worker)
            stack.callback(asyncio.create_task(self._supervise()).cancel)
            stack.callback(self.agents.close)
            self.steady = [self.start_steady_agent(place) for place in range(STEADY_AGENTS)]
            await self.traffic()
            yield self

    def start_steady_agent(self, place):
        return self.agents.start(
            ("support", "billing", "pinned")[place],
            events_per_s=self.events_per_s / STEADY_AGENTS,
            prices=str(PRICES[1]) if place == 2 else None,
        )

    async def traffic(self):
        """Wait until new events are being stored."""
        commits = self.traps.commits
        async with asyncio.timeout(150):
            while self.traps.commits < commits + 3:
                await asyncio.sleep(0.1)

    async def settle(self):
        """Stop the agents, and wait until the workers say that they have caught up."""
        await self.agents.stop()
        await self.topic.copy()
        since_ms = int(time.time() * 1000)
        async with asyncio.timeout(180):
            while await self.value(_CAUGHT_UP, since_ms) < PARTITIONS:
                await asyncio.sleep(0.3)
        # Now no cost depends on when a backfill ran, and all that has expired is in the graveyard.
        await asyncio.gather(self.cli("prices", "backfill", "--version=2"), self.cli("prune"))

    def evidence(self):
        return Evidence(
            lives=self.topic.lives,
            journals={agent.name: self.agents.journal(agent) for agent in self.agents.started},
            killed=self.agents.killed,
            logs=b"".join(path.read_bytes() for path in self.folder.glob("*.log")),
            price_files=PRICES,
        )

    async def cli(self, *arguments):
        """Run a command until it succeeds, as an operator would. It may fail only politely."""
        for _ in range(40):
            log_path = self.folder / f"{arguments[0]}.log"
            command = Process(
                arguments[0], [*RUNMETER, *arguments], log_path=log_path, env=self.env
            )
            try:
                status = await ended(command, 180)
            finally:
                command.kill()
            if status == 0:
                return command.log()
            if status is None or "Traceback" in command.log():
                self.complaints.append(f"runmeter {arguments[0]} broke: {command.log()[-1500:]}")
            await asyncio.sleep(1)
        raise command.failure("never succeeded")

    @asynccontextmanager
    async def connection(self, url=None):
        connection = await asyncpg.connect(url or self.database_url)
        try:
            yield connection
        finally:
            connection.terminate()

    @_once_it_is_back
    async def value(self, sql, *arguments):
        async with self.connection() as connection:
            return await connection.fetchval(sql, *arguments)

    async def _install(self):
        async with self.connection(self.postgres.url) as connection:
            await connection.execute(f"CREATE DATABASE {self.name}")
        await self.cli("init", "--retention=30d", "--prices", PRICES[0])
        await self.cli("prices", "publish", PRICES[1])
        async with self.connection() as connection:
            await connection.execute((HERE / "auditor/graveyard.sql").read_text())

    async def _supervise(self):
        while True:
            for worker in self.workers:
                worker.supervise()
            await asyncio.sleep(0.2)
