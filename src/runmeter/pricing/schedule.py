"""One version of the prices, and the function that prices a call with it."""

import hashlib
import json
import re
from collections.abc import Mapping
from os import PathLike
from typing import Any, Self

from runmeter.contract.wire import Call
from runmeter.pricing.files import parse_prices, read_prices
from runmeter.pricing.model import ModelPrices, PriceFile, Rates, Tier

# The cost in pico-USD, the matched price key, and what is missing if the cost is unknown.
Price = tuple[int | None, str | None, str | None]

_INCONSISTENT = "inconsistent usage"
_MAX_REMEMBERED_NAMES = 4096
_DATE = re.compile(r"[-@](20\d\d-?)?(0[1-9]|1[0-2])-?(0[1-9]|[12]\d|3[01])")
# Google and Bedrock also address a model by a path that ends in its name.
_RESOURCE_PATH = re.compile(
    r"^(arn:aws[a-z-]*:bedrock:[^:]*:[^:]*:(foundation-model|inference-profile)/"
    r"|(projects/[^/]+/locations/[^/]+/)?(publishers/[^/]+/)?models/)"
)


class PriceSchedule:
    """A version's rates. Two schedules with the same `content_hash` price every call alike."""

    def __init__(self, contents: PriceFile) -> None:
        self.contents = contents
        self.version = contents.version
        # Absent rates are left out, so a release that adds an optional one changes no hash.
        self.canonical_json = json.dumps(
            contents.model_dump(mode="json", exclude_defaults=True),
            sort_keys=True,
            separators=(",", ":"),
        )
        self.content_hash = hashlib.sha256(self.canonical_json.encode()).hexdigest()[:32]
        self._keys = contents.keys_by_name()
        self._providers = contents.providers_by_alias()
        self._matches: dict[tuple[str, str, str | None], tuple[str, ModelPrices] | None] = {}

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a TOML price file. Raises `InvalidPrices`, with the key and the cause."""
        return cls(read_prices(path))

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """The same from a dictionary of the file's shape."""
        return cls(parse_prices(dict(document), "The price schedule"))

    def __repr__(self) -> str:
        return f"<PriceSchedule version {self.version}, {len(self.contents.prices)} models>"

    def price(self, call: Call) -> Price:
        """Price a billed call that has both `input_tokens` and `output_tokens`."""
        names = call.provider, call.model, call.response_model
        try:
            match = self._matches[names]
        except KeyError:
            if len(self._matches) >= _MAX_REMEMBERED_NAMES:
                self._matches.clear()
            match = self._matches[names] = self._match(*names)
        if match is None:
            return None, None, "model"
        key, model = match
        if call.other_unit:
            return None, key, call.other_unit

        tier: Tier | None = model
        if call.service_tier:
            tier = model.tiers.get(call.service_tier)
        if tier is None:
            return None, key, f"tier {call.service_tier}"

        rates: Rates = tier
        if tier.above_input_tokens:
            for threshold, higher in tier.above_input_tokens.items():
                if (call.input_tokens or 0) > threshold:
                    rates = higher

        cost = _cost(call, rates)
        if isinstance(cost, int):
            return cost, key, None
        return None, key, cost if cost == _INCONSISTENT else cost + _place(call, tier, rates)

    def key_for(self, provider: str, model: str) -> str | None:
        """The key that prices this name: itself, or the one that has it as an alias."""
        for name in (model, _RESOURCE_PATH.sub("", model)):
            for owner in (provider, self._providers.get(provider, provider)):
                if key := self._keys.get(f"{owner}/{name}"):
                    return key
        return None

    def _match(
        self, provider: str, requested: str, answered: str | None
    ) -> tuple[str, ModelPrices] | None:
        key = self.key_for(provider, answered or requested)
        if key is None and answered and _only_adds_a_date(requested, answered):
            key = self.key_for(provider, requested)
        return None if key is None else (key, self.contents.prices[key])


def _cost(call: Call, rates: Rates) -> int | str:
    """Pico-USD, or why that is unknown. Each token is billed once, at its most specific rate."""
    read = call.cache_read_tokens or 0
    text_in, text_out = (call.input_tokens or 0) - read, call.output_tokens or 0
    if (call.reasoning_tokens or 0) > text_out:
        return _INCONSISTENT
    parts: tuple[tuple[int, str], ...] = ()
    # Most calls have none of these.
    if (
        call.cache_write_tokens
        or call.cache_write_1h_tokens
        or call.input_audio_tokens
        or call.cache_read_audio_tokens
        or call.output_audio_tokens
        or call.web_searches
    ):
        written, written_1h = call.cache_write_tokens or 0, call.cache_write_1h_tokens or 0
        read_audio = call.cache_read_audio_tokens or 0
        audio_in = (call.input_audio_tokens or 0) - read_audio
        audio_out = call.output_audio_tokens or 0
        read -= read_audio
        text_in -= written + audio_in
        text_out -= audio_out
        if text_out < 0 or audio_in < 0 or read < 0 or written < written_1h:
            return _INCONSISTENT
        parts = (
            (written - written_1h, "cache_write_micro_usd_per_million"),
            (written_1h, "cache_write_1h_micro_usd_per_million"),
            (audio_in, "input_audio_micro_usd_per_million"),
            (read_audio, "cache_read_audio_micro_usd_per_million"),
            (audio_out, "output_audio_micro_usd_per_million"),
            ((call.web_searches or 0) * 1000, "web_search_micro_usd_per_thousand"),
        )
    if text_in < 0:
        return _INCONSISTENT
    cost = text_in * rates.input_micro_usd_per_million
    cost += text_out * rates.output_micro_usd_per_million
    if read:
        if (rate := rates.cache_read_micro_usd_per_million) is None:
            return "cache_read_micro_usd_per_million"
        cost += read * rate
    for units, name in parts:
        if units:
            if (rate := getattr(rates, name)) is None:
                return name
            cost += units * rate
    return cost


def _place(call: Call, tier: Tier, rates: Rates) -> str:
    """Which of the model's tables lacks the rate, unless it is the first."""
    place = f" in tier {call.service_tier}" if call.service_tier else ""
    for threshold, higher in tier.above_input_tokens.items():
        if higher is rates:
            place += f" above {threshold} input tokens"
    return place


def _only_adds_a_date(requested: str, answered: str) -> bool:
    requested, answered = _RESOURCE_PATH.sub("", requested), _RESOURCE_PATH.sub("", answered)
    return answered.startswith(requested) and bool(_DATE.fullmatch(answered, len(requested)))
