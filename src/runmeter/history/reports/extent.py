"""How far back the database can answer: from totals, from single calls, and by label."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from runmeter.history.reports.selection import IN_SPEND, LABEL, TIME_UNITS, Arguments, label_key
from runmeter.periods import DAY, QUARTER_HOUR, Period, round_up, time_of
from runmeter.sinks.database import Connection
from runmeter.sinks.migrations import require_current_schema
from runmeter.sql import query


class KeptLabels(NamedTuple):
    """The kept labels that a report names.

    From `since` on, spend without one of them is of turns that had no such label. Earlier spend
    without it may just have been stored before the label was kept.
    """

    keys: list[str]
    since: datetime

    def all_in(self, column: str, arguments: Arguments) -> str:
        return f"coalesce({column} ?& {arguments.add(self.keys, 'text[]')}, false)"


@dataclass(frozen=True)
class Extent:
    """What the database holds. `spend` is in whole UTC days, and None before the first call."""

    spend: Period | None
    detail_from: datetime
    kept_label_since_ms: dict[str, int]

    @classmethod
    async def read(cls, connection: Connection) -> Self:
        await require_current_schema(connection)
        [row] = await connection.fetch(query("report_extent"))
        spend = Period(row["first_day"], row["last_day"] + DAY) if row["first_day"] else None
        detail_from = time_of(max(row["detail_from_ms"], 0))
        return cls(spend, detail_from, json.loads(row["kept_label_since"]))

    def clip(self, period: Period) -> Period | None:
        """The part of the period in which there can be calls."""
        if self.spend is None:
            return None
        start, end = max(period.start, self.spend.start), min(period.end, self.spend.end)
        return Period(start, end, period.zone) if start < end else None

    def is_in_spend(self, dimension: str) -> bool:
        if dimension.startswith(LABEL):
            return label_key(dimension) in self.kept_label_since_ms
        return dimension in (*IN_SPEND, "tier") or dimension in TIME_UNITS

    def kept_labels(self, dimensions: Iterable[str]) -> KeptLabels | None:
        """Among dimensions that are all in spend."""
        keys = sorted(label_key(name) for name in dimensions if name.startswith(LABEL))
        if not keys:
            return None
        since = time_of(max(self.kept_label_since_ms[key] for key in keys))
        return KeptLabels(keys, round_up(since, QUARTER_HOUR))
