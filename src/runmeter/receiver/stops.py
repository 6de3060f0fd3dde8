"""Who is stopped by a budget: an answer for any program, and the list that meters follow."""

import asyncio
import time
from bisect import bisect_right
from operator import attrgetter
from typing import NamedTuple
from urllib.parse import parse_qsl

import msgspec

from runmeter.contract import limits
from runmeter.contract.identity import encode_identity
from runmeter.contract.stops import CHANGES_PATH, LABEL, Stop, Stops
from runmeter.producers.host.values import time_ms
from runmeter.producers.readers.telemetry.attribution import AttributionReader
from runmeter.producers.stops.follower import FIRST_ANSWER_S, POLL_S, Follower
from runmeter.receiver.messages import (
    JSON,
    Reply,
    Request,
    RequestRefused,
    require_method,
    try_later,
)
from runmeter.settings import Settings

STOP_PATHS = ("/v1/stops", CHANGES_PATH)

_DIMENSIONS = ("service", "agent", "customer", "user")
_PAGE = 1000
_place = attrgetter("version", "id")


class _Listing(NamedTuple):
    """What one service may see, oldest change first, while the checksum of all is `of_all`."""

    of_all: int
    stops: list[Stop]
    checksum: int


class StopAnswers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._identity = AttributionReader(store_emails=settings.store_emails).identity
        # Begun by the first question, so that a receiver that gets none needs no further rights.
        self._follower: Follower | None = None
        self._questions = 0
        self._listings: dict[str | None, _Listing] = {}

    async def answer(self, request: Request, bound_service: str | None) -> Reply:
        require_method(request, "GET")
        asked = _parameters(request.query)
        if request.path == CHANGES_PATH:
            body = self._changes(_after(asked), await self._stops(), bound_service)
        else:
            values = self._values(asked, bound_service)
            body = _verdict((await self._stops()).find(values, time_ms()))
        return Reply(200, JSON, msgspec.json.encode(body) + b"\n")

    def close(self) -> None:
        if self._follower:
            self._follower.close()

    async def _stops(self) -> Stops:
        self._questions += 1
        follower = self._follower = self._follower or Follower(
            self._settings, lambda: self._questions
        )
        deadline = time.monotonic() + FIRST_ANSWER_S
        while not follower.has_tried and time.monotonic() < deadline:
            await asyncio.sleep(POLL_S)
        if not follower.has_heard:
            raise try_later("the receiver has not yet been able to read who is stopped")
        return follower.stops

    def _values(self, asked: dict[str, str], bound_service: str | None) -> dict[str, str]:
        """As they would be stored, had they come with a call."""
        values = {}
        for name, value in asked.items():
            if name.startswith(LABEL):
                key = self._identity(name.removeprefix(LABEL), limits.MAX_LABEL_KEY_LENGTH)
                name = LABEL + encode_identity(key or "")
            elif name not in _DIMENSIONS:
                raise RequestRefused(
                    400, f"the parameters are {', '.join(_DIMENSIONS)}, {LABEL}KEY"
                )
            if text := self._identity(value):
                values[name] = encode_identity(text)
        own = encode_identity(bound_service or "default")
        if values.setdefault("service", own) != own and bound_service:
            raise RequestRefused(403, "this token may ask only about its own service")
        return values

    def _changes(self, after: tuple[int, str], stops: Stops, service: str | None) -> object:
        listing = self._listings.get(service)
        if listing is None or listing.of_all != stops.checksum:
            listing = self._listings[service] = _listing(stops, service)
        first = bisect_right(listing.stops, after, key=_place)
        return {
            "stops": [stop.concealed()._asdict() for stop in listing.stops[first : first + _PAGE]],
            "more": first + _PAGE < len(listing.stops),
            "checksum": listing.checksum,
        }


def _listing(stops: Stops, service: str | None) -> _Listing:
    # The follower's thread may change them meanwhile, so the checksum is read first.
    of_all, seen = stops.checksum, list(stops.by_id.values())
    if service is not None:
        own = encode_identity(service)
        seen = [stop for stop in seen if stop.match.get("service", own) == own]
    return _Listing(of_all, sorted(seen, key=_place), sum(stop.version for stop in seen))


def _parameters(query: bytes) -> dict[str, str]:
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except ValueError:
        raise RequestRefused(400, "the query must be UTF-8") from None
    if len(asked := dict(pairs)) < len(pairs):
        raise RequestRefused(400, "a parameter is given twice")
    return asked


def _after(asked: dict[str, str]) -> tuple[int, str]:
    try:
        return int(asked.get("version", 0)), asked.get("id", "")
    except ValueError:
        raise RequestRefused(400, "`version` must be a whole number") from None


def _verdict(stop: Stop | None) -> object:
    if stop is None:
        return {"stopped": False}
    return {"stopped": True, "budget": stop.budget, "reason": stop.reason, "ends_at": stop.ends_at}
