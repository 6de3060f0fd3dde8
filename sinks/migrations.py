"""Numbered, checksummed migrations, and the check that a database has exactly these."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

from runmeter.errors import RunmeterError, Unavailable, needs_extra
from runmeter.sinks.database import Connection, Database

with needs_extra("postgres"):
    import asyncpg

_LOCK_ID = int.from_bytes(b"runmeter")
_CREATE_LEDGER = """
    CREATE TABLE runmeter.migrations (
        version integer PRIMARY KEY,
        name text NOT NULL,
        checksum text NOT NULL,
        applied_at timestamptz NOT NULL DEFAULT now()
    )
"""

# A line that begins a slow part of a migration. With a table, the part is one statement, which is
# run on a few of that table's pages at a time: $1 <= ctid < $2.
_STEP = re.compile(r"^-- Step: (.+?)(?:, by pages of (\S+))?$", re.MULTILINE)
PAGES_AT_A_TIME = 5000
_PAGES = "SELECT pg_relation_size($1::text::regclass) / current_setting('block_size')::integer"
# Writers read `retention` first, so those that come later wait there and hold nothing else.
_RELATIONS = """
    SELECT string_agg(oid::regclass::text, ', ' ORDER BY relname <> 'retention', relkind DESC)
    FROM pg_class WHERE relnamespace = 'runmeter'::regnamespace AND relkind IN ('r', 'v')
"""
_SETTINGS = """
    SET LOCAL lock_timeout = 0;
    SET LOCAL statement_timeout = 0;
    SET LOCAL maintenance_work_mem = '256MB'
"""

# What a migration is doing, and how much of that is done, from 0 to 1.
Progress = Callable[[str, float], None]


class UnknownSchema(Unavailable):
    """The database's schema is not the one that this release works with."""


@dataclass(frozen=True, order=True)
class Migration:
    version: int
    name: str
    text: str

    @cached_property
    def checksum(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


@cache
def shipped_migrations() -> list[Migration]:
    return sorted(
        Migration(int(file.name[:4]), file.name, file.read_text(encoding="utf-8"))
        for file in (files("runmeter.sql") / "migrations").iterdir()
        if file.name.endswith(".sql")
    )


async def migrate(database: Database, progress: Progress = lambda step, done: None) -> list[str]:
    """Apply the missing migrations, all or none, and return their names."""
    async with database.writing() as connection:
        await connection.execute(_SETTINGS)
        await connection.execute("SELECT pg_advisory_xact_lock($1)", _LOCK_ID)
        await _require_unicode(connection)
        applied = await _applied_checksums(connection)
        if max(applied, default=0) > shipped_migrations()[-1].version:
            _check_version(max(applied))
        _check_unaltered(applied)
        missing = [each for each in shipped_migrations() if each.version not in applied]
        if missing and applied:
            progress("Waiting for running queries", 0)
            await _lock_everything(connection)
            progress("Waiting for running queries", 1)
        for migration in missing:
            await _apply(connection, migration, progress if applied else lambda step, done: None)
        return [migration.name for migration in missing]


async def require_current_schema(connection: Connection) -> None:
    """Raise UnknownSchema unless `runmeter init` of this release has run to its end."""
    rows = await connection.fetch(
        "SELECT version, checksum FROM runmeter.migrations, runmeter.retention"
    )
    applied = {row["version"]: row["checksum"] for row in rows}
    _check_version(max(applied, default=None))
    _check_unaltered(applied)


def _check_version(version: int | None) -> None:
    known = shipped_migrations()[-1].version
    if version is None:
        raise UnknownSchema("The database is not initialised: run `runmeter init`.")
    if version != known:
        fix = "run `runmeter init`" if version < known else "upgrade runmeter"
        raise UnknownSchema(f"The database has schema version {version}, not {known}: {fix}.")


def _check_unaltered(applied: dict[int, str]) -> None:
    """Tables of another shape would refuse good records, which would then count as bad input."""
    for migration in shipped_migrations():
        if migration.version in applied and applied[migration.version] != migration.checksum:
            raise UnknownSchema(
                f"The migration {migration.name} differs from the one applied to this database. "
                "Nothing was changed. Use the release that created the database."
            )


async def _require_unicode(connection: Connection) -> None:
    encoding = await connection.fetchval("SHOW server_encoding")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise RunmeterError(f"The database's encoding is {encoding}; runmeter needs UTF8.")


async def _applied_checksums(connection: Connection) -> dict[int, str]:
    # Even with IF NOT EXISTS, creating a schema takes a privilege that its owner may lack.
    if not await connection.fetchval("SELECT to_regnamespace('runmeter')"):
        await connection.execute("CREATE SCHEMA runmeter")
    if not await connection.fetchval("SELECT to_regclass('runmeter.migrations')"):
        await connection.execute(_CREATE_LEDGER)
    rows = await connection.fetch("SELECT version, checksum FROM runmeter.migrations")
    return {row["version"]: row["checksum"] for row in rows}


async def _lock_everything(connection: Connection) -> None:
    """At the outset, where a deadlock with a worker or a reader costs only another try."""
    relations = await connection.fetchval(_RELATIONS)
    while True:
        try:
            await connection.execute(f"SAVEPOINT locking; LOCK {relations}; RELEASE locking")
            return
        except asyncpg.DeadlockDetectedError:
            await connection.execute("ROLLBACK TO locking; RELEASE locking")


async def _apply(connection: Connection, migration: Migration, progress: Progress) -> None:
    opening, *parts = _STEP.split(migration.text)
    await connection.execute(opening)
    for step, table, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        progress(step, 0)
        if table:
            pages = await connection.fetchval(_PAGES, table)
            for first in range(0, pages, PAGES_AT_A_TIME):
                progress(step, first / pages)
                await connection.execute(text, (first, 0), (first + PAGES_AT_A_TIME, 0))
        else:
            await connection.execute(text)
        progress(step, 1)
    await connection.execute(
        "INSERT INTO runmeter.migrations (version, name, checksum) VALUES ($1, $2, $3)",
        migration.version,
        migration.name,
        migration.checksum,
    )
