import asyncio

import asyncpg
import pytest

from runmeter import AsyncHistory
from runmeter.sinks import deletion, pruning
from tests import wire
from tests.ingest.checks import everything_stored
from tests.retention.stored import CALL, DAY_MS, aged, days_ago, ids_in, retain, spend
from tests.support import rows_read

ARRIVED_WHEN_SENT = "UPDATE runmeter.producer_ledger SET arrived_at_ms = sent_at_ms"


async def test_expired_turns_are_hidden_at_once_and_leave_no_row(
    database_url, store, history, rows
):
    root = aged(40, key="gone-root", children=1, user_id="gone-u", session_id="gone-s")
    child = wire.run(CALL, key="gone-child", parent=root, slot=1, children=1, tools=2)
    grandchild = wire.run(CALL, key="gone-grandchild", parent=child, slot=1)
    unfinished = aged(35, key="gone-open", status=None, job_id="gone-job")
    await store(root, child, grandchild, unfinished, aged(29, key="kept"))
    conflict = await store(child | {"calls": [child["calls"][0] | {"input_tokens": 1}]})
    assert conflict.rejects

    views = rows(
        """SELECT viewname FROM pg_views WHERE schemaname = 'runmeter'
           AND coalesce(obj_description(('runmeter.' || viewname)::regclass), '') !~ '^Private'"""
    )
    shown = str([rows(f"SELECT * FROM runmeter.{view['viewname']}") for view in views])
    assert "gone" not in shown
    assert "kept" in shown
    assert "gone" in everything_stored(database_url)

    spent = spend(database_url)
    assert await history.prune_expired() == 2
    assert "gone" not in everything_stored(database_url)
    assert len((await history.lookup_completed("kept")).steps) == 3
    assert spend(database_url) == spent
    assert await history.prune_expired() == 0


@pytest.mark.parametrize(
    ("counted_from", "kept"), [("finish", {"long", "still-running"}), ("start", {"still-running"})]
)
async def test_the_anchor_decides_about_a_long_turn(
    database_url, store, history, counted_from, kept
):
    await retain(database_url, "30d", counted_from)
    running = aged(40, key="still-running", status=None)
    running["calls"][0]["at_ms"] = days_ago(1)
    await store(aged(40, key="long", duration_ms=20 * DAY_MS), running, aged(31, key="short"))
    assert ids_in(database_url, "agent_usage_turns") == kept
    assert await history.prune_expired() == 3 - len(kept)
    assert ids_in(database_url, "turns") == kept


async def test_a_kept_turn_older_than_the_mark_still_grows(store, history, rows):
    root = aged(40, duration_ms=20 * DAY_MS, children=1)
    await store(root, aged(35))
    assert await history.prune_expired() == 1
    await store(wire.run(CALL, parent=root, slot=1))
    assert rows("SELECT cost_micro_usd FROM runmeter.agent_usage_turns") == [
        {"cost_micro_usd": 7000}
    ]


async def test_a_clock_far_ahead_neither_keeps_a_turn_nor_moves_the_mark(
    database_url, store, history, rows
):
    ahead = aged(-365, key="ahead")
    await store(ahead)
    assert await history.prune_expired() == 0
    month_passes = f"arrived_at_ms = {days_ago(31)}, active_at_ms = {days_ago(31)}"
    rows(f"UPDATE runmeter.turns SET {month_passes}")
    assert await history.prune_expired() == 1

    spent = spend(database_url)
    await store(ahead)
    assert spend(database_url) == spent
    await store(aged(0, key="today"))
    assert ids_in(database_url, "turns") == {"today"}


async def test_a_replay_changes_nothing_after_pruning_or_raising_the_retention(
    database_url, store, history, rows
):
    records = [wire.record(aged(days), sent_at_ms=days_ago(days)) for days in (50, 40, 1)]
    await wire.store(database_url, *records)
    rows(ARRIVED_WHEN_SENT)
    assert await history.prune_expired() == 2
    assert len(ids_in(database_url, "producer_ledger")) == 1

    for retention in ("30d", "365d"):
        await retain(database_url, retention)
        before = sorted(everything_stored(database_url).split("}, {"))
        assert (await wire.store(database_url, *records)).events == 0
        assert sorted(everything_stored(database_url).split("}, {")) == before
    assert sum(row["calls"] for row in spend(database_url)[0]) == 3


async def test_segments_that_disagree_on_a_pruned_start_stop_nothing(database_url, store, history):
    await store(aged(40))
    assert await history.prune_expired() == 1
    old, *_, last = wire.events(aged(50))
    await store(old, last | {"root_started_at_ms": days_ago(0)}, aged(0, key="today"))
    assert ids_in(database_url, "turns") == {"today"}


async def test_raising_the_retention_shows_what_was_not_pruned_yet(database_url, store, history):
    await store(aged(40, key="old"))
    assert await history.lookup_completed("old") is None
    await retain(database_url, "60d")
    assert await history.prune_expired() == 0
    assert await history.lookup_completed("old")


async def test_a_tombstone_goes_once_the_mark_covers_it(database_url, store, history):
    older, newer = aged(50, key="older", user_id="u"), aged(35, key="newer", user_id="u")
    await store(older, newer, aged(40))
    assert await history.forget(user="u") == 2
    assert await history.prune_expired() == 1
    assert ids_in(database_url, "tombstones", "root_id") == {"newer"}
    assert (await store(older, newer)).events == 0


async def test_old_rejects_and_producers_go_in_several_transactions(
    database_url, history, rows, monkeypatch
):
    monkeypatch.setattr(pruning, "ROWS_PER_TRANSACTION", 2)
    old = [wire.record(sent_at_ms=days_ago(31)) for _ in range(5)]
    await wire.store(database_url, *[b"junk"] * 6, *old, wire.record(producer="live"))
    rows(ARRIVED_WHEN_SENT)
    rows('UPDATE runmeter.rejected_input SET rejected_at_ms = $1 WHERE "offset" > 0', days_ago(31))
    assert await history.prune_expired() == 0
    assert ids_in(database_url, "producer_ledger") == {"live"}
    assert rows('SELECT "offset" FROM runmeter.rejected_input') == [{"offset": 0}]


async def test_a_live_producer_whose_clock_is_far_behind_keeps_its_counts(store, history, rows):
    await store(aged(1), sent_at_ms=days_ago(40))
    (before,) = rows("SELECT received FROM runmeter.producers")
    await history.prune_expired()
    assert rows("SELECT received FROM runmeter.producers") == [before]


async def test_transactions_are_bounded_by_turns_and_by_their_size(store, history, monkeypatch):
    monkeypatch.setattr(pruning, "TURNS_PER_TRANSACTION", 4)
    monkeypatch.setattr(deletion, "RUNS_AND_CALLS_PER_TRANSACTION", 20)
    batches = []

    async def watched(connection, ids, **options):
        batches.append(len(ids))
        await deletion.delete_locked_turns(connection, ids, **options)

    monkeypatch.setattr(pruning, "delete_locked_turns", watched)
    same_start_ms = days_ago(40)
    await store(
        wire.run(*[CALL] * 30, at_ms=days_ago(50)),
        *(wire.run(CALL, at_ms=same_start_ms) for _ in range(10)),
    )
    assert await history.prune_expired() == 11
    assert batches == [1, 4, 4, 2]


async def test_pruning_touches_nothing_outside_the_schema(database_url, store, history, rows):
    await store(aged(40))
    tables = ("turns", "runs", "calls", "steps", "tombstones", "retention")
    for table in tables:
        rows(f"CREATE TABLE public.{table} AS TABLE runmeter.{table}")
    before = [rows(f"TABLE public.{table}") for table in tables]
    assert await history.prune_expired() == 1
    assert [rows(f"TABLE public.{table}") for table in tables] == before
    assert before[0]


async def test_a_turn_renewed_while_the_pruner_waits_for_it_stays(database_url, store, history):
    await store(aged(40, key="renewed", status=None))
    writer = await asyncpg.connect(database_url)
    async with writer.transaction():
        await writer.execute("UPDATE runmeter.turns SET active_at_ms = runmeter.now_ms()")
        pruned = asyncio.create_task(history.prune_expired())
        while not await writer.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"):
            assert not pruned.done()
            await asyncio.sleep(0.01)
    await writer.close()
    assert await pruned == 0
    assert ids_in(database_url, "agent_usage_turns") == {"renewed"}


async def test_the_command_says_how_many(database_url, store, cli):
    await store(aged(40), aged(41), aged(1))
    assert cli("prune").stdout == "Deleted 2 expired turns.\n"
    assert len(ids_in(database_url, "turns")) == 1


@pytest.mark.parametrize("statistics", ["none", "fresh"])
async def test_deleting_reads_few_of_the_rows_that_stay(database_url, store, rows, statistics):
    for batch in range(3):
        await store(*(aged(1, session_id=f"s-{batch}-{n}", job_id="job") for n in range(400)))
    await store(*(aged(days, session_id="s", job_id="job", user_id="u") for days in (2, 40, 41)))
    if statistics == "fresh":
        rows("ANALYZE")

    async with asyncpg.create_pool(database_url, min_size=1, max_size=1) as pool:
        before = await rows_read(pool)
        history = AsyncHistory(pool=pool)
        assert (await history.prune_expired(), await history.forget(user="u")) == (2, 1)
        assert 0 < await rows_read(pool) - before < 200
