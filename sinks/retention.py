"""How long turns are kept."""

import re
from typing import Literal, NamedTuple

from runmeter.errors import InvalidSettings
from runmeter.sinks.database import Database

_UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}


class Retention(NamedTuple):
    duration_ms: int
    counted_from: Literal["finish", "start"] = "finish"

    @classmethod
    def parse(cls, text: str, counted_from: Literal["finish", "start"] = "finish") -> "Retention":
        match = re.fullmatch(r"([1-9]\d{0,5})([smhdw])", text.strip())
        if not match:
            raise InvalidSettings("The retention must be a positive duration with a unit, as 30d.")
        return cls(int(match[1]) * _UNIT_MS[match[2]], counted_from)


async def set_retention(database: Database, retention: Retention) -> None:
    async with database.writing() as connection:
        await connection.execute(
            """INSERT INTO runmeter.retention (duration_ms, counted_from) VALUES ($1, $2)
               ON CONFLICT (only_row) DO UPDATE SET duration_ms = $1, counted_from = $2""",
            *retention,
        )
