"""Connections to PostgreSQL, and the one place where the driver's errors become ours.

Everything runs inside a transaction and keeps no session state, so PgBouncer may sit between.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from runmeter.errors import RunmeterError, Unavailable, needs_extra

with needs_extra("postgres"):
    import asyncpg

    from runmeter.sinks.connecting.servers import Servers
    from runmeter.sinks.connecting.session import Session as Session

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
    Pool: TypeAlias = asyncpg.Pool[asyncpg.Record]
else:
    Connection, Pool = asyncpg.Connection, asyncpg.Pool

_CLOSE_TIMEOUT_S = 5
_ROLLBACK_TIMEOUT_S = 1

_NOT_INITIALISED = (asyncpg.UndefinedTableError, asyncpg.InvalidSchemaNameError)
_CONTENDED = (asyncpg.UniqueViolationError, asyncpg.TransactionRollbackError)
_LOST = (
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    ConnectionError,
)
_REFUSED = (
    asyncpg.DataError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
    asyncpg.RaiseError,
)
# Classes of SQLSTATE that are the server's condition, or its set-up, and not a bug of ours.
_OUTAGES = ("08", "25", "28", "3D", "53", "55", "57", "58", "XX")

# Not `jit = off`, which the driver's look-up of types would leave set for the whole session.
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit_above_cost = -1"
_WRITE = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL jit_above_cost = -1;
    SET LOCAL application_name = 'runmeter writer';
    SET LOCAL lock_timeout = '15s';
    SET LOCAL idle_in_transaction_session_timeout = '15s';
    SELECT WHERE NOT current_setting('transaction_read_only')::boolean
"""
_READ_ONLY_STATUS = "SELECT 0"
# The idle timeout misses a client that froze in mid-statement, as during COPY.
END_FROZEN_WRITERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = 'runmeter writer' AND usename = current_user
      AND datname = current_database() AND wait_event_type = 'Client'
      AND state_change < now() - interval '10s'
"""


class Contended(Unavailable):
    """Another writer got there first. The transaction rolled back and can be run again at once."""


class Refused(RunmeterError):
    """PostgreSQL will never accept these values."""


class Overflow(Refused):
    """A number did not fit its type. The transaction can go on."""


class _ReadOnly(Unavailable):
    """This session cannot write."""


class Database:
    """Small pools of our own, opened on first use, or the application's pool.

    Reads may go to a standby until something has been written. From then on they go to the
    primary, so that they see it.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        pool: Pool | None = None,
        max_connections: int = 4,
        timeout_s: float = 60,
    ) -> None:
        self._borrowed = pool
        self._url = url
        self._max_connections = max_connections
        self._timeout_s = timeout_s
        # In both, the key is True for writing and False for reading.
        self._pools: dict[bool, Pool] = {}
        self._servers: dict[bool, Servers] = {}
        self._has_written = False
        self._opening = asyncio.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[Connection]:
        """A read-only transaction on one snapshot."""
        with _translated_errors():
            async with self._transaction(_READ, on_primary=self._has_written) as connection:
                yield connection

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[Connection]:
        """A transaction that a frozen process cannot hold open for long."""
        with _translated_errors():
            try:
                async with self._transaction(_WRITE, on_primary=True) as connection:
                    yield connection
            except asyncpg.LockNotAvailableError:
                async with self._transaction(_READ, on_primary=True) as connection:
                    await connection.execute(END_FROZEN_WRITERS)
                raise
        self._has_written = True

    async def close(self) -> None:
        """Hang up. The next transaction, if there is one, connects again."""
        while self._pools:
            _, pool = self._pools.popitem()
            try:
                await asyncio.wait_for(pool.close(), _CLOSE_TIMEOUT_S)
            except (TimeoutError, OSError):
                pool.terminate()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @asynccontextmanager
    async def _transaction(self, begin: str, *, on_primary: bool) -> AsyncIterator[Connection]:
        pool = self._borrowed or await self._open(writes=on_primary)
        # Any idle connection may have been lost, or date from when the database was read-only.
        for retries in range(pool.get_idle_size(), -1, -1):
            async with pool.acquire(timeout=self._timeout_s) as connection:
                try:
                    await self._begin(connection, begin)
                except (*_LOST, _ReadOnly):
                    if retries:
                        continue
                    raise
                try:
                    yield connection
                    if connection.is_in_transaction():
                        await connection.execute("COMMIT", timeout=self._timeout_s)
                    return
                except BaseException:
                    await _roll_back(connection)
                    raise

    async def _begin(self, connection: Connection, begin: str) -> None:
        try:
            if await connection.execute(begin, timeout=self._timeout_s) == _READ_ONLY_STATUS:
                raise _ReadOnly("PostgreSQL is read-only, or is a standby.")
        except BaseException:
            # A session stays read-only after its database has stopped being so. With no rollback
            # first, PgBouncer drops its own session with the server too.
            _hang_up(connection)
            raise

    async def _open(self, *, writes: bool) -> Pool:
        async with self._opening:
            if self._pools and self._loop is not asyncio.get_running_loop():
                raise Unavailable(
                    "These connections belong to another event loop: "
                    "make an AsyncHistory for each loop, or share one History."
                )
            if writes not in self._pools:

                async def connect(*_: Any, **__: Any) -> Session:
                    return await self._connect(writes=writes)

                self._pools[writes] = await asyncpg.create_pool(
                    connect=connect,
                    reset=_no_reset,
                    min_size=0,
                    max_size=self._max_connections,
                )
                self._loop = asyncio.get_running_loop()
            return self._pools[writes]

    async def _connect(self, *, writes: bool) -> Session:
        if not self._url:
            raise Unavailable("No database is configured: set RUNMETER_DATABASE_URL.")
        if writes not in self._servers:
            servers = Servers(self._url, writes=writes, command_timeout_s=self._timeout_s)
            self._servers[writes] = servers
        return await self._servers[writes].connect()


async def commit_with(connection: Connection, statement: str, argument: str) -> None:
    """End a transaction with a statement on rows that all writers share. Its $1 is text.

    The statement and the COMMIT travel in one message, so a client that freezes never holds
    those rows. Such a message takes no arguments, so this one goes ahead, as a local setting.
    """
    await connection.execute("SELECT FROM set_config('runmeter.argument', $1, true)", argument)
    statement = statement.replace("$1", "current_setting('runmeter.argument')")
    await connection.execute(f"{statement}; COMMIT")


@asynccontextmanager
async def surviving_overflow(connection: Connection) -> AsyncIterator[None]:
    """If a number does not fit its type, undo only these statements and raise Overflow."""
    await connection.execute("SAVEPOINT overflow")
    try:
        yield
    except asyncpg.NumericValueOutOfRangeError:
        await connection.execute("ROLLBACK TO overflow; RELEASE overflow")
        raise Overflow("A number is too large for its type in PostgreSQL.") from None
    await connection.execute("RELEASE overflow")


async def _no_reset(_: object) -> None:
    """Our transactions leave no session state to clear."""


async def _roll_back(connection: Connection) -> None:
    try:
        async with asyncio.timeout(_ROLLBACK_TIMEOUT_S):
            await connection.execute("ROLLBACK")
    except Exception:
        # Hanging up rolls back too.
        _hang_up(connection)


def _hang_up(connection: Connection) -> None:
    # A connection that is already lost refuses even that.
    with suppress(asyncpg.InterfaceError):
        connection.terminate()


@contextmanager
def _translated_errors() -> Iterator[None]:
    """Raise our errors `from None`, because the driver's can quote rows."""
    try:
        yield
    except _NOT_INITIALISED:
        raise Unavailable("The database is not initialised: run `runmeter init`.") from None
    except _CONTENDED as error:
        raise Contended(f"Another writer got there first ({type(error).__name__}).") from None
    except (*_REFUSED, OverflowError) as error:
        raise Refused(f"PostgreSQL refused a value ({type(error).__name__}).") from None
    except asyncpg.InsufficientPrivilegeError as error:
        raise Unavailable(f"This database role may not do that: {error.args[0]}") from None
    except asyncpg.PostgresError as error:
        if not (error.sqlstate or "").startswith(_OUTAGES):
            raise RuntimeError(f"{type(error).__name__}: {error.args[0]}") from None
        raise Unavailable(f"PostgreSQL is unavailable: {error.args[0]}") from None
    except (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
        cause = str(error) or type(error).__name__
        raise Unavailable(f"PostgreSQL is unreachable: {cause}") from None
