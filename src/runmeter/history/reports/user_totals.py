"""Which totals by user answer for a period: those that add up to it in the fewest rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from runmeter.history.reports.selection import TIME_UNITS
from runmeter.periods import DAY, QUARTER_HOUR, round_down, round_up, time_of
from runmeter.sinks.database import Connection

# As in the SQL function user_blocks_of, longest first.
BLOCK_DAYS = (18, 6, 2)

_BOUNDS = "SELECT from_ms, now(), first_far_ms, last_far_ms FROM runmeter.user_totals_start"


class Piece(NamedTuple):
    """Whole blocks of so many days, or with 0 quarter hours. A sign of -1 subtracts them."""

    days: int
    start: datetime
    end: datetime
    sign: int


def is_in_user_totals(dimensions: Iterable[str]) -> bool:
    return set(dimensions) - TIME_UNITS.keys() == {"user"}


@dataclass(frozen=True)
class UserTotals:
    """From `start` on, they agree with the single calls, except within `stale`."""

    start: datetime
    now: datetime
    # The start and end of later quarter hours that hold calls of expired turns, until a prune.
    stale: tuple[datetime, datetime] | tuple[()] = ()

    @classmethod
    async def read(cls, connection: Connection) -> Self:
        [(from_ms, now, first_ms, last_ms)] = await connection.fetch(_BOUNDS)
        start = round_up(time_of(from_ms), QUARTER_HOUR)
        if first_ms is None:
            return cls(start, now)
        first, last = (round_down(time_of(ms), QUARTER_HOUR) for ms in (first_ms, last_ms))
        return cls(start, now, (first, last + QUARTER_HOUR))

    def agree_at(self, moment: datetime) -> bool:
        return moment >= self.start and not (self.stale and self.stale[0] <= moment < self.stale[1])

    def pieces(
        self, start: datetime, end: datetime, lengths: Sequence[int] = BLOCK_DAYS, sign: int = 1
    ) -> list[Piece]:
        """Of whole quarter hours. 17 days, say, may be a block of 18 less a day's quarter hours."""
        if start >= end:
            return [] if start == end else self.pieces(end, start, lengths, -sign)
        if not lengths:
            return [Piece(0, start, end, sign)]
        days, *shorter = lengths
        ways = [self.pieces(start, end, shorter, sign)]
        ways += (
            [
                Piece(days, first, last, sign),
                *self.pieces(start, first, shorter, sign),
                *self.pieces(last, end, shorter, sign),
            ]
            for first in (round_down(start, days * DAY), round_up(start, days * DAY))
            for last in (round_down(end, days * DAY), round_up(end, days * DAY))
            if self.start <= first < last
        )
        return min(ways, key=lambda way: sum(map(self._size, way)))

    def _size(self, piece: Piece) -> float:
        """Taking a block to have as many rows as half a day's quarter hours."""
        if piece.days:
            end = min(piece.end, round_up(self.now, piece.days * DAY))
            return max((end - piece.start) / (piece.days * DAY), 0.1)
        return max((min(piece.end, self.now) - piece.start) / (DAY / 2), 0.01)
