"""Turns the host's values into ones that the wire contract accepts."""

import random
import re
import time

from runmeter.contract import limits
from runmeter.contract.identity import identity_text, integer
from runmeter.contract.limits import MAX_IDENTITY_LENGTH, MAX_SEQUENCE, MAX_TIME_MS, MIN_TIME_MS
from runmeter.producers.host.faults import warn
from runmeter.producers.host.interruptions import raise_if_interruption

# Stands in where leaving a value out would be refused, or would select a wrong price.
UNKNOWN = "unknown"

_CODE = re.compile(limits.CODE_PATTERN)
_NAME = re.compile(limits.NAME_PATTERN)
# Names that have passed their check. An application has few, and repeats them in every call.
_valid_names: set[str] = set()
_MAX_VALID_NAMES = 1024

# Our own generator, which the host's `random.seed` does not reach. A fork seeds it anew.
key_source = random.Random()


def new_key() -> str:
    """A unique key. It begins with the time, so that new rows sit together in an index."""
    return (time_ms() << 64 | key_source.getrandbits(64)).to_bytes(14).hex()[1:]


def time_ms(given: object = None) -> int:
    """The time that the caller gave, or else the present."""
    if given is not None:
        if type(given) is int and MIN_TIME_MS <= given <= MAX_TIME_MS:
            return given
        number = given if isinstance(given, (int, float)) else integer(given)
        if number is not None and MIN_TIME_MS <= number <= MAX_TIME_MS:
            return int(number)
        warn("at_ms must be a time from 2000 to 2100, in milliseconds, so the present is used.")
    now = time.time_ns() // 1_000_000
    return now if 0 <= now <= MAX_TIME_MS else min(max(now, 0), MAX_TIME_MS)


def iteration_number(given: object) -> int | None:
    if (number := integer(given)) is not None and 0 <= number <= MAX_SEQUENCE:
        return number
    warn("An iteration was ignored: it must be a whole number, and not negative.")
    return None


def identity(value: object, field: str, max_length: int = MAX_IDENTITY_LENGTH) -> str | None:
    """The value as text, or None with a warning if it cannot be stored whole."""
    if type(value) is str and len(value) <= max_length and value.isascii():
        return value
    text = _plain_text(identity_text(value), max_length)
    if text is None:
        warn(
            f"A value of {field} was left out: it must be an integer, a UUID "
            f"or valid text of at most {max_length} characters."
        )
    return text


def name(value: object) -> str:
    """The name of a provider or model."""
    if type(value) is str and value in _valid_names:
        return value
    if (text := _plain_text(value, limits.MAX_NAME_LENGTH)) and _NAME.fullmatch(text):
        if len(_valid_names) >= _MAX_VALID_NAMES:
            _valid_names.clear()
        _valid_names.add(text)
        return text
    warn(
        f"A provider or model is stored as '{UNKNOWN}': its name must be 1 to "
        f"{limits.MAX_NAME_LENGTH} characters of text, without control characters."
    )
    return UNKNOWN


def code(value: object, field: str) -> str:
    """A short word. A sentence is refused, as it could be content."""
    if isinstance(value, str) and _CODE.fullmatch(value):
        return str.__str__(value)
    warn(
        f"A value of {field} is stored as '{UNKNOWN}': "
        "it must be a short code of letters, digits and _.:- only."
    )
    return UNKNOWN


def _plain_text(value: object, max_length: int) -> str | None:
    if not isinstance(value, str):
        return None
    # The value of a subclass such as an enum, whatever its own __str__ says.
    text = str.__str__(value)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise_if_interruption(error)
        return None
    return text if len(text) <= max_length else None
