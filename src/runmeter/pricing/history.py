"""The published price versions, and which of them is in force when."""

import json
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from runmeter.pricing.schedule import PriceSchedule


@dataclass(frozen=True)
class PriceVersion:
    """A published version. It is parsed on first use, because most old ones are never needed."""

    version: int
    effective_from_ms: int
    contents_json: str = field(repr=False)

    @cached_property
    def schedule(self) -> PriceSchedule:
        return PriceSchedule.from_dict(json.loads(self.contents_json))


class PriceHistory:
    """Versions in order of publication. Of two that take effect at once, the later one wins."""

    def __init__(self, versions: Iterable[PriceVersion] = ()) -> None:
        self._by_time = sorted(versions, key=lambda version: version.effective_from_ms)
        self._times_ms = [version.effective_from_ms for version in self._by_time]
        self._by_number = {version.version: version for version in self._by_time}

    @classmethod
    def of(cls, *schedules: tuple[int, PriceSchedule]) -> "PriceHistory":
        """A history of schedules, each after the time in milliseconds when it takes effect."""
        return cls(PriceVersion(s.version, at_ms, s.canonical_json) for at_ms, s in schedules)

    def in_force(self, at_ms: int) -> PriceSchedule | None:
        """The version in force at that time. The first one covers the past."""
        if not self._by_time:
            return None
        return self._by_time[max(bisect_right(self._times_ms, at_ms) - 1, 0)].schedule

    def get(self, version: int) -> PriceSchedule | None:
        found = self._by_number.get(version)
        return None if found is None else found.schedule
