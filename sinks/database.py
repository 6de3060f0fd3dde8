"""Connections to PostgreSQL, and the one place where the driver's errors become ours.

Everything runs inside a transaction and keeps no session state, so PgBouncer may sit between.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from runmeter.errors import InvalidSettings, RunmeterError, Unavailable, needs_extra

with needs_extra("postgres"):
    import asyncpg

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
    Pool: TypeAlias = asyncpg.Pool[asyncpg.Record]
else:
    Connection, Pool = asyncpg.Connection, asyncpg.Pool

CONNECT_TIMEOUT_S = 5
_ROLLBACK_TIMEOUT_S = 1

_NOT_INITIALISED = (asyncpg.UndefinedTableError, asyncpg.InvalidSchemaNameError)
_CONTENDED = (asyncpg.UniqueViolationError, asyncpg.TransactionRollbackError)
_REFUSED = (
    asyncpg.DataError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
    asyncpg.RaiseError,
)
# Classes of SQLSTATE that are the server's condition, or its set-up, and not a bug of ours.
_OUTAGES = ("08", "25", "28", "3D", "53", "55", "57", "58", "XX")

_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off"
_WRITE = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL jit = off;
    SET LOCAL application_name = 'runmeter writer';
    SET LOCAL lock_timeout = '15s';
    SET LOCAL idle_in_transaction_session_timeout = '15s'
"""
# The idle timeout misses a client that froze in mid-statement, as during COPY.
_END_FROZEN_WRITERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = 'runmeter writer' AND usename = current_user
      AND datname = current_database() AND wait_event_type = 'Client'
      AND state_change < now() - interval '10s'
"""


class Contended(Unavailable):
    """Another writer got there first. The transaction rolled back and can be run again at once."""


class Refused(RunmeterError):
    """PostgreSQL will never accept these values."""


class Database:
    """A small pool of our own, opened on first use, or the application's pool."""

    def __init__(
        self,
        url: str | None = None,
        *,
        pool: Pool | None = None,
        max_connections: int = 4,
        timeout_s: float = 60,
    ) -> None:
        self._pool = pool
        self._borrowed = pool is not None
        self._url = url
        self._max_connections = max_connections
        self._timeout_s = timeout_s
        self._opening = asyncio.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[Connection]:
        """A read-only transaction on one snapshot."""
        with _translated_errors():
            async with self._transaction(_READ) as connection:
                yield connection

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[Connection]:
        """A transaction that a frozen process cannot hold open for long."""
        with _translated_errors():
            try:
                async with self._transaction(_WRITE) as connection:
                    yield connection
            except asyncpg.LockNotAvailableError:
                async with self._transaction(_READ) as connection:
                    await connection.execute(_END_FROZEN_WRITERS)
                raise

    async def close(self) -> None:
        if self._pool is not None and not self._borrowed:
            pool, self._pool = self._pool, None
            try:
                await asyncio.wait_for(pool.close(), CONNECT_TIMEOUT_S)
            except (TimeoutError, OSError):
                pool.terminate()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @asynccontextmanager
    async def _transaction(self, begin: str) -> AsyncIterator[Connection]:
        pool = await self._open()
        async with pool.acquire(timeout=self._timeout_s) as connection:
            try:
                await connection.execute(begin, timeout=self._timeout_s)
                yield connection
                await connection.execute("COMMIT", timeout=self._timeout_s)
            except BaseException:
                await _roll_back(connection)
                raise

    async def _open(self) -> Pool:
        async with self._opening:
            if self._pool is None:
                if not self._url:
                    raise Unavailable("No database is configured: set RUNMETER_DATABASE_URL.")
                self._pool = await asyncpg.create_pool(
                    self._url,
                    connect=_connect,
                    reset=_no_reset,
                    min_size=0,
                    max_size=self._max_connections,
                    timeout=CONNECT_TIMEOUT_S,
                    command_timeout=self._timeout_s,
                    statement_cache_size=0,
                )
                self._loop = asyncio.get_running_loop()
            elif self._loop not in (None, asyncio.get_running_loop()):
                raise Unavailable(
                    "These connections belong to another event loop: "
                    "make an AsyncHistory for each loop, or share one History."
                )
            return self._pool


async def _connect(*arguments: Any, **options: Any) -> Any:
    try:
        return await asyncpg.connect(*arguments, **options)
    except ssl.SSLError as error:
        raise Unavailable(
            f"TLS with PostgreSQL failed; check the URL's host and sslrootcert: {error}"
        ) from None
    except FileNotFoundError:
        raise Unavailable(
            "The database URL names a missing file: its sslrootcert, sslcert, sslkey or socket."
        ) from None
    except asyncpg.UndefinedObjectError as error:
        raise InvalidSettings(f"The database URL has an unknown option: {error}") from None
    except ValueError as error:
        # The driver's message can quote a piece of the password.
        if str(error).startswith(("`sslmode`", "root certificate")):
            raise InvalidSettings(
                "The database URL's sslmode must be disable, allow, prefer, require or, "
                "with sslrootcert=FILE, verify-ca or verify-full."
            ) from None
        raise InvalidSettings(
            "The database URL is malformed. Expected postgresql://USER:PASSWORD@HOST:PORT/NAME, "
            "with special characters percent-encoded."
        ) from None


async def _no_reset(_: object) -> None:
    """Our transactions leave no session state to clear."""


async def _roll_back(connection: Connection) -> None:
    try:
        async with asyncio.timeout(_ROLLBACK_TIMEOUT_S):
            await connection.execute("ROLLBACK")
    except Exception:
        # Hanging up rolls back too. A connection that is already lost refuses even that.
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
