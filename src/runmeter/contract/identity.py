"""Identities are stored as text, in a reversible encoding, since PostgreSQL's cannot hold a NUL."""

import operator
import re
from typing import Any, SupportsIndex
from uuid import UUID

from runmeter.contract.limits import MAX_IDENTITY_LENGTH

IdentityLike = str | SupportsIndex | UUID

_PREFIX = "k1:"
_ESCAPES = {"%25": "%", "%00": "\0"}


def identity_text(value: object) -> str | None:
    """The text that stands for an id: text itself, an integer of any class, or a UUID."""
    if isinstance(value, str):
        # The value of a subclass such as an enum, whatever its own __str__ says.
        return str.__str__(value)
    if (number := integer(value)) is not None:
        # Far longer numbers are more than `str` converts.
        return str(number) if number.bit_length() <= 4 * MAX_IDENTITY_LENGTH else None
    return str(value) if isinstance(value, UUID) else None


def integer(value: Any) -> int | None:
    """The plain int of an IntEnum, of NumPy's integers and the like. None for a bool."""
    if type(value) is int:
        return value
    if isinstance(value, bool) or not hasattr(type(value), "__index__"):
        return None
    try:
        return int(operator.index(value))
    except TypeError:
        # An array of several numbers has the method too.
        return None


def encode_identity(text: IdentityLike) -> str:
    """Return an id as it is stored. Most text is stored unchanged."""
    if type(text) is not str:
        if (converted := identity_text(text)) is None:
            raise TypeError(f"An id must be text, an integer or a UUID, not {type(text).__name__}.")
        text = converted
    if "\0" in text or text.startswith(_PREFIX):
        return _PREFIX + text.replace("%", "%25").replace("\0", "%00")
    return text


def decode_identity(stored: str) -> str:
    """Return the text that the application passed."""
    if stored.startswith(_PREFIX):
        return re.sub("%25|%00", lambda match: _ESCAPES[match[0]], stored.removeprefix(_PREFIX))
    return stored
