"""How long turns are kept, and what a change of that does."""

import re
from typing import Literal, NamedTuple, Self

from runmeter.errors import InvalidSettings
from runmeter.sinks.database import Connection, Database
from runmeter.sql import query

Anchor = Literal["finish", "start"]

_DAY_MS = 86_400_000
_MAX_DAYS = 36_500
_UNIT_MS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1000),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60_000),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3_600_000),
    **dict.fromkeys(("d", "day", "days"), _DAY_MS),
    **dict.fromkeys(("w", "week", "weeks"), 7 * _DAY_MS),
}
_UNIT_FAULTS = {
    "": "has no unit",
    "m": "is ambiguous, as m could be minutes or months",
    **dict.fromkeys(("mo", "mon", "month", "months"), "is ambiguous, as months differ in length"),
    **dict.fromkeys(("y", "yr", "year", "years"), "is ambiguous, as years differ in length"),
}


class Retention(NamedTuple):
    duration_ms: int
    counted_from: Anchor = "finish"

    @classmethod
    def parse(cls, text: str, counted_from: Anchor = "finish") -> Self:
        match = re.fullmatch(r"([+-]?[0-9]{1,18})\s*([a-z]*)", text.strip().lower())
        if not match:
            fault = "is not one whole number with a unit"
        elif int(match[1]) <= 0:
            fault = "is not positive"
        elif match[2] not in _UNIT_MS:
            fault = _UNIT_FAULTS.get(match[2], "has an unknown unit")
        elif (duration_ms := int(match[1]) * _UNIT_MS[match[2]]) > _MAX_DAYS * _DAY_MS:
            fault = f"is longer than the limit of {_MAX_DAYS}d"
        else:
            return cls(duration_ms, counted_from)
        raise InvalidSettings(
            f"The retention {text!r} {fault}. Write it like 30d, 2w, 12h, 90min or 45s."
        )

    def __str__(self) -> str:
        """The duration, as `parse` reads it."""
        unit = next((u for u in ("d", "h", "min") if self.duration_ms % _UNIT_MS[u] == 0), "s")
        return f"{self.duration_ms // _UNIT_MS[unit]}{unit}"

    def describe(self) -> str:
        return f"{self} from a turn's {self.counted_from}"


class RetentionChange(NamedTuple):
    old: Retention | None
    new: Retention
    expiring_turns: int = 0
    # Those that had expired, but were not pruned yet.
    returning_turns: int = 0

    @property
    def shortens(self) -> bool:
        """Whether any turn, now or later, can expire sooner than it would have."""
        return self.old is not None and (
            self.new.duration_ms < self.old.duration_ms
            or (self.old.counted_from, self.new.counted_from) == ("finish", "start")
        )


async def stored_retention(connection: Connection) -> Retention | None:
    """None before the first `runmeter init`."""
    if not await connection.fetchval("SELECT to_regclass('runmeter.retention') IS NOT NULL"):
        return None
    row = await connection.fetchrow("SELECT duration_ms, counted_from FROM runmeter.retention")
    return Retention(*row) if row else None


async def plan_retention(
    connection: Connection, duration_ms: int | None, counted_from: Anchor | None
) -> RetentionChange:
    """What storing these would do. A part that is None stays as it is."""
    old = await stored_retention(connection)
    if old is None:
        if duration_ms is None:
            raise InvalidSettings(
                "A new database needs --retention: how long turns are kept, such as 30d."
            )
        return RetentionChange(None, Retention(duration_ms, counted_from or "finish"))
    new = Retention(duration_ms or old.duration_ms, counted_from or old.counted_from)
    if new == old:
        return RetentionChange(old, new)
    (counts,) = await connection.fetch(query("retention_change"), *new)
    return RetentionChange(old, new, *counts)


async def set_retention(database: Database, retention: Retention) -> None:
    async with database.writing() as connection:
        await connection.execute(
            """INSERT INTO runmeter.retention (duration_ms, counted_from) VALUES ($1, $2)
               ON CONFLICT (only_row) DO UPDATE SET duration_ms = $1, counted_from = $2""",
            *retention,
        )
