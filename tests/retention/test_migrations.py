import asyncio

import pytest

from runmeter import RunmeterError, Unavailable
from runmeter.sinks import migrations
from runmeter.sinks.database import Database
from runmeter.sinks.migrations import Migration, migrate, shipped_migrations
from tests import wire
from tests.retention.stored import aged, ids_in
from tests.support import fetch


async def migrated(url):
    async with Database(url) as database:
        return await migrate(database)


async def test_two_at_once_apply_and_record_each_migration_once(empty_database_url):
    applied = await asyncio.gather(migrated(empty_database_url), migrated(empty_database_url))
    assert sorted(applied) == [[], [migration.name for migration in shipped_migrations()]]
    recorded = fetch(empty_database_url, "SELECT * FROM runmeter.migrations ORDER BY version")
    assert [(row["version"], row["checksum"]) for row in recorded] == [
        (migration.version, migration.checksum) for migration in shipped_migrations()
    ]


async def test_a_changed_migration_is_refused(database_url, rows):
    rows("UPDATE runmeter.migrations SET checksum = 'other' WHERE version = 2")
    with pytest.raises(RunmeterError, match=r"0002_\w+\.sql differs"):
        await migrated(database_url)


async def test_a_failing_migration_undoes_those_before_it(database_url, rows, monkeypatch):
    later = [
        Migration(9001, "9001_good.sql", "CREATE TABLE runmeter.added ()"),
        Migration(9002, "9002_bad.sql", "SELECT 1 / 0"),
    ]
    shipped = shipped_migrations()
    monkeypatch.setattr(migrations, "shipped_migrations", lambda: shipped + later)
    with pytest.raises(RunmeterError):
        await migrated(database_url)
    assert not rows("SELECT FROM pg_tables WHERE tablename = 'added'")
    assert max(ids_in(database_url, "migrations", "version")) == shipped[-1].version


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ("INSERT INTO runmeter.migrations VALUES (9999, 'future', '')", "upgrade runmeter"),
        ("DELETE FROM runmeter.migrations WHERE version > 1", "run `runmeter init`"),
        ("UPDATE runmeter.migrations SET checksum = 'other' WHERE version = 2", "sql differs"),
    ],
)
async def test_writers_refuse_another_schema(database_url, store, history, rows, change, advice):
    await store(aged(40, key="old", user_id="u"))
    rows(change)
    for write in (
        lambda: wire.store(database_url, wire.record(aged(1))),
        lambda: history.forget(user="u"),
        history.prune_expired,
    ):
        with pytest.raises(Unavailable, match=advice):
            await write()
    assert ids_in(database_url, "turns") == {"old"}


async def test_an_older_release_does_not_migrate_a_newer_database(database_url, rows):
    rows("INSERT INTO runmeter.migrations VALUES (9999, 'future', '')")
    with pytest.raises(Unavailable, match="upgrade runmeter"):
        await migrated(database_url)
