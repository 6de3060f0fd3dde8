"""Times and periods as people type them, and the hours, days and months of a time zone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from runmeter.errors import RunmeterError

Unit = Literal["hour", "day", "month"]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
QUARTER_HOUR = timedelta(minutes=15)
DAY = timedelta(days=1)

_LATEST = datetime(2101, 1, 1, tzinfo=UTC)
_DURATION = re.compile(
    r"(?:last-|past-)?(\d{1,6})-?"
    r"(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?:-ago)?"
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_EXAMPLES = "90m, 7d, today, yesterday, last-week, last-month, 2026-06, 2026-06-01T18:00"


class InvalidQuery(RunmeterError, ValueError):
    """A period, time zone, filter or grouping is not understood."""


@dataclass(frozen=True)
class Period:
    """From `start` up to, but without, `end`. Both are in UTC; `zone` says what a day is."""

    start: datetime
    end: datetime
    zone: tzinfo = UTC

    def __str__(self) -> str:
        if (self.start, self.end) == (EPOCH, _LATEST):
            return f"all time ({self.zone})"
        start, end = (moment.astimezone(self.zone) for moment in (self.start, self.end))
        if start.time() == end.time() == time():
            days = dict.fromkeys([str(start.date()), str(end.date() - DAY)])
            return f"{' to '.join(days)} ({self.zone})"
        return f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} ({self.zone})"

    def previous(self) -> "Period":
        """As many of the zone's whole months or days before it, or else as much time."""
        start, end = (moment.astimezone(self.zone) for moment in (self.start, self.end))
        if not start.time() == end.time() == time():
            return Period(self.start - (self.end - self.start), self.start, self.zone)
        if start.day == end.day == 1:
            months = 12 * (2 * start.year - end.year) + 2 * start.month - end.month - 1
            first = date(months // 12, months % 12 + 1, 1)
        else:
            first = start.date() - (end.date() - start.date())
        return Period(_midnight(first, self.zone), self.start, self.zone)

    def split(self, unit: Unit) -> Iterator["Period"]:
        """The zone's whole hours, days or months that this period touches."""
        start = _start_of(unit, self.start, self.zone)
        while start < self.end:
            end = _next(unit, start, self.zone)
            yield Period(start, end, self.zone)
            start = end


def parse_zone(name: str) -> tzinfo:
    if name.strip().upper() == "UTC":
        return UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.strip().lower().replace(" ", "_"):
                return ZoneInfo(known)
        raise InvalidQuery(
            f"{name!r} is not a time zone. Use a name such as UTC or Europe/Berlin."
        ) from None


def parse_time(text: str, *, zone: tzinfo = UTC, now: datetime | None = None) -> datetime:
    """The moment, in UTC, at which `text` begins: 2h, yesterday, 2026-06-01T18:00."""
    return _span(text, zone, now or datetime.now(UTC))[0]


def parse_period(text: str, *, zone: tzinfo = UTC, now: datetime | None = None) -> Period:
    """One time, or FROM..TO with either left out. A day or month at the end is included."""
    now = now or datetime.now(UTC)
    first, dots, last = (part.strip() for part in text.partition(".."))
    start, end = (EPOCH, None) if dots and not first else _span(first, zone, now)
    if last:
        begins, ends = _span(last, zone, now)
        end = ends or begins
    elif dots or end is None:
        end = round_down(now, QUARTER_HOUR) + QUARTER_HOUR
    # Totals are kept by the quarter hour, and nobody means "30 days ago" to the second.
    if _DURATION.fullmatch(_words(first)) and now - start >= DAY:
        start = round_down(start, QUARTER_HOUR)
    if end <= start:
        raise InvalidQuery(f"The period {text!r} does not begin before it ends.")
    return Period(start, end, zone)


def round_down(moment: datetime, step: timedelta) -> datetime:
    return moment - (moment - EPOCH) % step


def round_up(moment: datetime, step: timedelta) -> datetime:
    return moment + (EPOCH - moment) % step


def epoch_ms(moment: datetime) -> int:
    """The first whole millisecond at or after this moment."""
    return -((EPOCH - moment) // timedelta(milliseconds=1))


def time_of(milliseconds: int) -> datetime:
    return EPOCH + timedelta(milliseconds=milliseconds)


def _words(text: str) -> str:
    return re.sub(r"[\s_]+", "-", text.strip().lower())


def _span(text: str, zone: tzinfo, now: datetime) -> tuple[datetime, datetime | None]:
    """Where `text` begins and, unless it is a single moment, where it ends."""
    words = _words(text)
    try:
        if match := _DURATION.fullmatch(words):
            seconds = int(match[1]) * _SECONDS[match[2][0]]
            return now - min(timedelta(seconds=seconds), now - EPOCH), None
        if words in ("now", "all"):
            return (now, None) if words == "now" else (EPOCH, _LATEST)
        if days := _days(words, now.astimezone(zone).date()):
            start, end = _midnight(days[0], zone), _midnight(days[1], zone)
        else:
            moment = datetime.fromisoformat(text.strip().upper())
            start, end = moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC), None
    except (ValueError, OverflowError):
        raise InvalidQuery(f"{text!r} is not a time. Some that are: {_EXAMPLES}.") from None
    if not EPOCH - DAY <= start < _LATEST:
        raise InvalidQuery(f"{text!r} is not between 1970 and 2100.")
    return start, end


def _days(words: str, today: date) -> tuple[date, date] | None:
    """The first day that the words cover, and the first that they do not."""
    monday, first, new_year = (
        today - today.weekday() * DAY,
        today.replace(day=1),
        date(today.year, 1, 1),
    )
    named = {
        "today": (today, today + DAY),
        "yesterday": (today - DAY, today),
        "this-week": (monday, monday + 7 * DAY),
        "last-week": (monday - 7 * DAY, monday),
        "this-month": (first, _next_month(first)),
        "last-month": ((first - DAY).replace(day=1), first),
        "this-year": (new_year, date(today.year + 1, 1, 1)),
        "last-year": (date(today.year - 1, 1, 1), new_year),
    }
    match = re.fullmatch(r"(\d{4})(?:[-/](\d\d?)(?:[-/](\d\d?))?)?|(\d{4})(\d\d)(\d\d)", words)
    if not match:
        return named.get(words)
    year, *rest = (int(part) for part in match.groups() if part)
    start = date(year, *[*rest, 1, 1][:2])
    return start, (date(year + 1, 1, 1), _next_month(start), start + DAY)[len(rest)]


def _next_month(day: date) -> date:
    return (day.replace(day=1) + 31 * DAY).replace(day=1)


def _midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def _start_of(unit: Unit, moment: datetime, zone: tzinfo) -> datetime:
    local = moment.astimezone(zone)
    if unit == "hour":
        return local.replace(minute=0, second=0, microsecond=0).astimezone(UTC)
    return _midnight(local.date().replace(day=1) if unit == "month" else local.date(), zone)


def _next(unit: Unit, start: datetime, zone: tzinfo) -> datetime:
    if unit != "hour":
        day = start.astimezone(zone).date()
        return _midnight(_next_month(day) if unit == "month" else day + DAY, zone)
    # Counted in UTC, so that an hour which the clocks repeat is there twice.
    end = start + timedelta(hours=1)
    return end + timedelta(minutes=-end.astimezone(zone).minute % 60)
