"""What a framework says of a call: its counts, which it may have defaulted to 0, and who served it.

It is used only where no hook of an SDK sees the request.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, cast

from runmeter.producers.host.values import UNKNOWN
from runmeter.producers.readers import Reading
from runmeter.producers.readers.amounts import Counts, Units
from runmeter.producers.readers.providers import (
    aws_region_in,
    has_regional_surcharge,
    provider_at,
    provider_named,
    vertex_region,
)
from runmeter.producers.readers.words import in_region, service_tier

_VERTEX = re.compile(r"vertex|google-cloud|aiplatform\.", re.IGNORECASE)


class Served(NamedTuple):
    """Who was asked for a call, where, and with what settings."""

    provider: str
    model: str
    address: str | None = None
    settings: Mapping[str, Any] = {}

    def amend(self, reading: Reading) -> None:
        """Add what the request says about the price, and the framework's account leaves out."""
        if reading.cost_usd is not None or not reading.counts:
            return
        asked = self.settings.get("service_tier")
        if asked and asked != "auto" and reading.service_tier is None and service_tier(asked):
            # The provider may or may not have granted it.
            reading.units["service_tier"] = None
        if self.settings.get("web_search_options") is not None and not reading.units:
            reading.units["server_tool"] = None
        if (region := self._region()) == UNKNOWN:
            reading.units["region"] = None
        else:
            reading.service_tier = in_region(region, reading.service_tier)

    def _region(self) -> str | None:
        """What goes before the service tier, or `UNKNOWN` where that matters and is not told."""
        if self.provider == "bedrock":
            return aws_region_in(f"{self.settings.get('region_name')} {self.address}", UNKNOWN)
        if self.provider == "vertex":
            return vertex_region(self.address, self.settings.get("location"), self.model)
        return "regional" if has_regional_surcharge(self.address, self.model) else None


UNNAMED = Served(UNKNOWN, UNKNOWN)


def served(
    name: str | None, model: str | None, address: object, settings: Mapping[str, Any] | None = None
) -> Served:
    """`name` is the framework's for the provider, and often only says which API is spoken."""
    url = str(address) if address else None
    model = (model or UNKNOWN).removeprefix("models/")
    return Served(_provider(name, url), model, url, settings or {})


@lru_cache(maxsize=256)
def _provider(name: str | None, url: str | None) -> str:
    provider = provider_at(url) or provider_named(name or UNKNOWN)
    is_vertex = provider in ("google", "anthropic") and _VERTEX.search(f"{name} {url}")
    return "vertex" if is_vertex else provider


def proven_counts(**counts: object) -> Counts:
    """Leave out every 0, since it may only stand for a count that the provider did not give."""
    return cast(Counts, _without_zeros(counts))


def proven_units(**quantities: object) -> Units:
    return cast(Units, _without_zeros(quantities))


def _without_zeros(numbers: dict[str, object]) -> object:
    return {name: number for name, number in numbers.items() if number}
