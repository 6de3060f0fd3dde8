"""What goes wrong. Each fault returns how it landed, or None if it met no live traffic."""

import asyncio
import os
import re
import shutil
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from runmeter.local.process import Process
from tests.chaos.auditor.evidence import POISON_KEY, SECRET
from tests.chaos.crew import ended
from tests.chaos.proxy import COMMITTED, COMMITTING, POINTS, WRITING
from tests.chaos.topic import PARTITIONS

DAY_S = 86_400
POISONS = [
    ("empty", None),
    ("empty", b""),
    ("not_json", b"\xff\x00" + SECRET.encode()),
    ("not_json", b'{"version": 1, "segments": [{"run_key": "' + SECRET.encode()),
    ("not_json", b"[" * 200_000),
    ("too_large", SECRET.encode() * 30_000),
    ("newer_version", b'{"version": 2, "prompt": "%s"}' % SECRET.encode()),
    ("wrong_type", b'["%s"]' % SECRET.encode()),
]


class Fault(NamedTuple):
    strike: object
    # How many of it a deck holds.
    weight: int
    # Faults that need the same thing do not strike together.
    needs: frozenset


FAULTS = {}


def fault(weight, *needs):
    def register(strike):
        FAULTS[strike.__name__] = Fault(strike, weight, frozenset(needs))
        return strike

    return register


@fault(8)
async def worker_sigkill(site, dice):
    async with site.traps.catch(point := dice.choice(POINTS)) as link:
        link.owner.kill()
        link.cut()
    return point


@fault(8, "orderly stop")
async def worker_sigterm(site, dice):
    async with site.traps.catch(point := dice.choice(POINTS)) as link:
        stopping = asyncio.create_task(link.owner.terminate())
        await asyncio.sleep(0.05)
    await stopping
    return point


@fault(6, "orderly stop")
async def worker_sigstop(site, dice):
    """It holds its locks meanwhile, and a long pause costs it its place in the group."""
    point, pause_s = dice.choice([WRITING, WRITING, COMMITTED]), dice.choice([2, 8, 8, 17])
    with ExitStack() as stack:
        async with site.traps.catch(point) as link:
            stack.enter_context(link.owner.frozen())
        await asyncio.sleep(min(pause_s, site.longest_pause_s))
    return point


@fault(6, "spare", "orderly stop")
async def rebalance(site, dice):
    spare = site.workers[-1]
    spare.on_duty = not spare.on_duty
    if not spare.on_duty:
        await spare.terminate()
    await asyncio.sleep(2)
    return "a worker joins" if spare.on_duty else "a worker leaves"


@fault(8)
async def commit_cut(site, dice):
    async with site.traps.catch(point := dice.choice([COMMITTING, COMMITTED])) as link:
        link.cut()
    return point


@fault(5)
async def commit_black_holed(site, dice):
    """The longest silence outlasts the worker's patience. Other faults go on meanwhile."""
    point, silence_s = dice.choice([COMMITTING, COMMITTED]), dice.choice([3, 3, 8, 20, 70])
    async with site.traps.catch(point) as link:
        link.black_hole()
    asyncio.get_running_loop().call_later(min(silence_s, 4 * site.longest_pause_s), link.cut)
    return point


@fault(4, "postgres")
async def postgres_crash(site, dice):
    async with site.traps.catch(point := dice.choice(POINTS)):
        await asyncio.to_thread(site.postgres.kill)
    await asyncio.sleep(dice.uniform(0, 2))
    await asyncio.to_thread(site.postgres.start)
    return point


@fault(2, "postgres")
async def database_restored(site, dice):
    postgres, backup = site.postgres, site.postgres.folder / "backup"
    command = [postgres.bin_dir / "pg_basebackup", "-D", backup, "-d", postgres.url, "-Ncfast"]
    await asyncio.to_thread(
        Process("pg_basebackup", command, log_path=backup.with_suffix(".log")).wait
    )
    owner = postgres.data_dir.stat()
    for path in (backup, *backup.rglob("*")):
        os.chown(path, owner.st_uid, owner.st_gid)
    await site.traffic()
    await asyncio.sleep(dice.uniform(0, 3))
    last_stored = "SELECT max(arrived_at_ms) FROM runmeter.producer_ledger"
    before_ms = await site.value(last_stored)
    await asyncio.to_thread(postgres.kill)
    await asyncio.to_thread(shutil.rmtree, postgres.data_dir)
    backup.rename(postgres.data_dir)
    await asyncio.to_thread(postgres.start)
    # Whatever the workers have stored since then bears a later time.
    survived = await site.value(f"{last_stored} WHERE arrived_at_ms = $1", before_ms)
    return None if survived else "stored rows vanished"


async def _busy_leader(site, dice):
    """The broker that leads a partition to which records are being written."""
    before = await site.topic.copy()
    await asyncio.sleep(0.3)
    after, partitions = await site.topic.copy(), await site.topic.partitions()
    leaders = [
        p["leader"] for p, *ends in zip(partitions, before, after, strict=True) if ends[0] < ends[1]
    ]
    leaders = [broker for broker in site.kafka.brokers if broker.node_id in leaders]
    return dice.choice(leaders) if leaders else None


async def _revive_brokers(site):
    await asyncio.to_thread(site.kafka.start)
    async with asyncio.timeout(120):
        while any(len(partition["isr"]) < 3 for partition in await site.topic.partitions()):
            await asyncio.sleep(0.5)


@fault(2, "brokers")
async def broker_restart(site, dice):
    if broker := await _busy_leader(site, dice):
        await asyncio.to_thread(broker.stop)
        await _revive_brokers(site)
    return broker and "leader of a busy partition"


@fault(3, "brokers")
async def leader_death(site, dice):
    if broker := await _busy_leader(site, dice):
        broker.kill()
        await asyncio.sleep(dice.uniform(0, 4))
        await _revive_brokers(site)
    return broker and "leader of a busy partition"


@fault(1, "brokers")
async def kafka_outage(site, dice):
    async with site.traps.catch(point := dice.choice(POINTS)):
        site.kafka.kill()
    await _revive_brokers(site)
    return point


@contextmanager
def _nobody_reading(site):
    with ExitStack() as stack:
        for worker in site.workers:
            stack.enter_context(worker.frozen())
        yield


async def _unread_offsets(site):
    """By partition, what arrives while the workers are frozen."""
    await asyncio.sleep(0.5)  # Kafka answers the fetches that were under way.
    starts = await site.topic.copy()
    await asyncio.sleep(1)
    spans = map(range, starts, await site.topic.copy())
    return {partition: span for partition, span in enumerate(spans) if span}


@fault(2, "brokers", "replay", "orderly stop")
async def records_deleted_unread(site, dice):
    with _nobody_reading(site):
        if not (unread := await _unread_offsets(site)):
            return None
        partition = dice.choice(sorted(unread))
        await site.topic.delete_before(partition, unread[partition].stop)
        site.topic.lives[-1].never_read.append((partition, unread[partition]))
    return "while the workers were frozen"


@fault(1, "brokers", "replay", "orderly stop", "poison")
async def topic_recreated(site, dice):
    with _nobody_reading(site):
        unread = await _unread_offsets(site)
        site.topic.lives[-1].never_read.extend(unread.items())
        await site.topic.delete()
        if unnoticed := dice.random() < 0.5:
            await site.cli("init")
    if not unnoticed:
        await site.cli("init")
    # Or a broker that restarts would apply the deleted topic's limit to this one.
    await site.topic.limit_batches(2**20)
    await site.traffic()
    return unread and ("while the workers were frozen" if unnoticed else "as the workers woke")


@fault(5, "agents")
async def producer_killed(site, dice):
    place = dice.randrange(len(site.steady))
    await site.agents.at_work(site.steady[place])
    site.agents.kill(site.steady[place])
    site.steady[place] = site.start_steady_agent(place)
    return "in mid-run"


@fault(4)
async def buffer_full(site, dice):
    size = dice.choice([2**15, 2**17, 2**19])
    agent = site.agents.start("burst", events_per_s=10**6, events=4000, buffer_bytes=size)
    await ended(agent, 60)
    return re.search(rb'"dropped": [1-9]', site.agents.journal(agent)) and "events were dropped"


@fault(6, "poison")
async def poison_records(site, dice):
    for reason, value in dice.sample(POISONS, 3):
        codec = dice.choice([None, "gzip", "snappy", "lz4", "zstd"])
        key = POISON_KEY + reason.encode()
        await site.topic.send(key, value, dice.randrange(PARTITIONS), codec)
    return "three records"


async def _skewed_agent(site, skew_s):
    agent = site.agents.start("skewed", events_per_s=500, events=1500, skew_s=skew_s)
    await site.agents.at_work(agent)


@fault(4)
async def clock_ahead(site, dice):
    await _skewed_agent(site, dice.choice([7200, 40 * DAY_S, 3650 * DAY_S]))
    return "hours to years"


@fault(3)
async def clock_behind(site, dice):
    await _skewed_agent(site, -dice.choice([7200, 3 * DAY_S, 29 * DAY_S]))
    return "hours to weeks"


@fault(4, "prune")
async def prune(site, dice):
    """An agent whose clock is behind by more than the retention supplies the expired turns."""
    pruned = "SELECT count(*) FROM graveyard.turns"
    before = await site.value(pruned)
    await _skewed_agent(site, -40 * DAY_S)
    for _ in range(6):
        await asyncio.sleep(0.5)
        await site.cli("prune")
        if await site.value(pruned) > before:
            return "turns were deleted"
    return None


@fault(4, "backfill")
async def backfill(site, dice):
    priced = "SELECT count(*) FROM runmeter.agent_usage_calls JOIN runmeter.agent_usage_turns AS t"
    priced += " ON id = root_id WHERE agent_usage_calls.price_version <> t.price_version"
    before = await site.value(priced)
    await site.cli("prices", "backfill", "--version=2")
    return await site.value(priced) > before and "calls were priced"


@fault(2, "replay")
async def replay(site, dice):
    await site.cli("replay")
    return "beside the workers"
