"""Deleting turns whole, in small transactions, so that a replay cannot bring them back."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from itertools import accumulate
from typing import Any

from runmeter.contract.identity import IdentityLike, encode_identity, identity_text
from runmeter.errors import InvalidSettings
from runmeter.sinks.change_log import log_changes
from runmeter.sinks.database import Connection, Database
from runmeter.sinks.migrations import require_current_schema
from runmeter.sinks.tables import as_words
from runmeter.sql import query
from runmeter.state.changes import Deletions

TURNS_PER_TRANSACTION = 500
RUNS_AND_CALLS_PER_TRANSACTION = 20_000

_LOCK_TURNS = "SELECT FROM runmeter.turns WHERE id = ANY($1) ORDER BY id FOR UPDATE"
# The queue of spend names users too.
_ROLL_UP = "SELECT runmeter.roll_up_spend(wait => true)"


async def deletions_among(connection: Connection, root_keys: Collection[str]) -> Deletions:
    if not root_keys:
        return Deletions()
    [(pruned_ms, tombstones)] = await connection.fetch(query("deletions"), as_words(root_keys))
    return Deletions(pruned_ms, frozenset(tombstones))


@asynccontextmanager
async def deleting(database: Database) -> AsyncIterator[Connection]:
    """A transaction beside which nobody else deletes, or changes the retention. Ingest goes on."""
    async with database.writing() as connection:
        await require_current_schema(connection)
        await connection.execute("SELECT FROM runmeter.retention FOR UPDATE")
        # Whatever the statistics say, the work must not grow with what is kept.
        await connection.execute(
            "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off"
        )
        yield connection


def one_transaction_of(turns: Sequence[Any]) -> Sequence[Any]:
    """The first of these rows, and as many more as their `size` allows."""
    sizes = accumulate(turn["size"] for turn in turns)
    return turns[: max(sum(size <= RUNS_AND_CALLS_PER_TRANSACTION for size in sizes), 1)]


async def lock_for_deletion(connection: Connection, ids: list[str]) -> None:
    """Only a later statement sees all that the writers which it waited for have stored."""
    await connection.execute(_LOCK_TURNS, ids)


async def delete_locked_turns(
    connection: Connection, ids: list[str], *, mark_up_to_ms: int = -1
) -> None:
    """A turn that the pruning mark may not move to gets a tombstone."""
    await connection.execute(query("leave_series"), ids)
    await connection.execute(query("delete_turns"), ids, mark_up_to_ms)
    await log_changes(connection, ids)


async def subtract_user_spend(connection: Connection, locked_ids: list[str]) -> None:
    """Take these turns out of their users' totals."""
    await connection.execute(query("subtract_user_spend"), locked_ids)
    await connection.execute(_ROLL_UP)


async def forget(
    database: Database,
    *,
    user: IdentityLike | None = None,
    session: IdentityLike | None = None,
) -> int:
    """Erase the turns of a user or of a session, expired ones too, and return their number."""
    if user is not None and session is None:
        column, identity = "user_id", identity_text(user)
    elif session is not None and user is None:
        column, identity = "session_id", identity_text(session)
    else:
        raise InvalidSettings("Name either a user or a session to forget, and not both.")
    if identity is None:
        raise InvalidSettings("The id to forget must be text, an integer or a UUID.")
    find = f"""
        SELECT id, runs + calls + charges AS size FROM runmeter.turns WHERE {column} = $1 LIMIT $2
    """
    stored, erased = encode_identity(identity), 0
    while True:
        async with deleting(database) as connection:
            turns = await connection.fetch(find, stored, TURNS_PER_TRANSACTION)
            if not turns:
                if column == "user_id":
                    await connection.execute(_ROLL_UP)
                    # A turn that has come since is now in the totals, and must go with them.
                    if await connection.fetch(find, stored, 1):
                        continue
                    await connection.execute(query("forget_user"), stored)
                return erased
            ids = [turn["id"] for turn in one_transaction_of(turns)]
            await lock_for_deletion(connection, ids)
            await subtract_user_spend(connection, ids)
            await delete_locked_turns(connection, ids)
        erased += len(ids)
