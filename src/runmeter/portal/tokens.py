"""Tokens that open one customer's bills. Only their hashes are stored."""

import hashlib
import secrets
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from runmeter.contract.identity import IdentityLike, decode_identity, encode_identity, identity_text
from runmeter.contract.limits import MAX_IDENTITY_LENGTH
from runmeter.errors import InvalidSettings
from runmeter.sinks.database import Connection
from runmeter.sinks.migrations import require_current_schema
from runmeter.statements import read_terms

PREFIX = "rmc_"
COLUMNS = ("id", "customer", "name", "shows_cost", "created_at", "created_by", "revoked_at")

_FIELDS = ", ".join(COLUMNS)
_CREATE = f"""
    INSERT INTO runmeter.token_hashes (sha256, customer, name, shows_cost) VALUES ($1, $2, $3, $4)
    RETURNING {_FIELDS}
"""
_LIST = "SELECT * FROM runmeter.customer_tokens WHERE customer = $1 OR $1 IS NULL ORDER BY id"
_FIND = f"SELECT {_FIELDS} FROM runmeter.token_hashes WHERE sha256 = $1 AND revoked_at IS NULL"
_REVOKE = """
    UPDATE runmeter.token_hashes SET revoked_at = now()
    WHERE id = $1::numeric AND revoked_at IS NULL
"""
_BY_ID = "SELECT * FROM runmeter.customer_tokens WHERE id = $1::numeric"


@dataclass(frozen=True)
class Token:
    id: int
    customer: str
    name: str | None
    # Whether its holder also sees the cost, the markup and the counts of tokens.
    shows_cost: bool
    created_at: datetime
    created_by: str
    revoked_at: datetime | None
    # Known only to whoever has just created it.
    secret: str | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_row(cls, row: Any, secret: str | None = None) -> Self:
        names: dict[str, Any] = {
            n: row[n] and decode_identity(row[n]) for n in ("customer", "name")
        }
        return cls(**dict(row) | names, secret=secret)

    def as_row(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in COLUMNS}


async def create_token(
    connection: Connection,
    customer: IdentityLike,
    *,
    name: str | None = None,
    show_cost: bool = False,
) -> Token:
    stored = _stored("customer", customer), None if name is None else _stored("name", name)
    await require_current_schema(connection)
    if not show_cost and not await read_terms(connection, customers=[]):
        raise InvalidSettings(
            "No terms are in force, so this token would show your own cost. Store terms with "
            "`runmeter statement terms FILE`, or allow it with --show-cost."
        )
    secret = PREFIX + secrets.token_hex(32)
    row = await connection.fetchrow(_CREATE, _hash(secret.encode()), *stored, show_cost)
    return Token.from_row(row, secret)


async def list_tokens(connection: Connection, customer: IdentityLike | None = None) -> list[Token]:
    """Oldest first, with those that are revoked."""
    await require_current_schema(connection)
    rows = await connection.fetch(_LIST, None if customer is None else encode_identity(customer))
    return list(map(Token.from_row, rows))


async def revoke_token(connection: Connection, token_id: int) -> Token:
    """It stops working with the commit. Revoking it again changes nothing."""
    await require_current_schema(connection)
    await connection.execute(_REVOKE, token_id)
    if not (row := await connection.fetchrow(_BY_ID, token_id)):
        raise InvalidSettings(f"There is no token {token_id}. `runmeter tokens` lists them.")
    return Token.from_row(row)


async def find_token(connection: Connection, secret: bytes) -> Token | None:
    """None unless it was created and is not revoked."""
    row = await connection.fetchrow(_FIND, _hash(secret))
    return Token.from_row(row) if row else None


def _hash(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()


def _stored(what: str, value: IdentityLike) -> str:
    # An empty name is more often a shell's unset variable than a customer.
    if not (text := identity_text(value)) or len(text) > MAX_IDENTITY_LENGTH:
        raise InvalidSettings(f"A token's {what} has 1 to {MAX_IDENTITY_LENGTH} characters.")
    return encode_identity(text)
