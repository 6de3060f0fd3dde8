"""The source's prices for one model, as the tables of a price file: exactly, or not at all."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from genai_prices.types import (
    ModelInfo,
    ModelPrice,
    StartDateConstraint,
    TieredPrices,
    TimeOfDateConstraint,
)

_FIELDS = {
    "input_mtok": "input_micro_usd_per_million",
    "output_mtok": "output_micro_usd_per_million",
    "cache_read_mtok": "cache_read_micro_usd_per_million",
    "cache_write_mtok": "cache_write_micro_usd_per_million",
    "cache_write_1h_mtok": "cache_write_1h_micro_usd_per_million",
    "input_audio_mtok": "input_audio_micro_usd_per_million",
    "cache_audio_read_mtok": "cache_read_audio_micro_usd_per_million",
    "output_audio_mtok": "output_audio_micro_usd_per_million",
    "web_searches_kcount": "web_search_micro_usd_per_thousand",
}
# Billed only when a call uses the tool, and then that call names it as its other_unit.
_FILE_SEARCHES = "storage_searches_kcount"
# The conditions of the source that a call's service tier stands for.
_TIER_CONDITIONS = {"service_tier", "processing", "speed"}
_FLOAT_NOISE_MICRO_USD = Decimal("1e-6")


class Inexpressible(Exception):
    """No table of ours would give the source's price."""


def model_prices(
    model: ModelInfo, day: date, *, with_tiers: bool
) -> tuple[dict[str, Any], list[str]]:
    """The model's entry in a price file, and what was left out of it."""
    moment = datetime.combine(day, time(), UTC)
    omissions = _later_changes(model, moment)
    entry = _tier(model, model.get_prices(moment), omissions)
    entry["tiers"] = {}
    for variant in (model.price_variants or []) if with_tiers else []:
        (condition, name), *others = variant.when.items()
        if name == "default" or (variant.constraint and not variant.constraint.active(moment)):
            continue
        if others or condition not in _TIER_CONDITIONS:
            omissions.append(f"its other price where {condition} is {name}")
            continue
        try:
            entry["tiers"][name] = _tier(model, model.get_prices(moment, variant.when), omissions)
        except Inexpressible as reason:
            omissions.append(f"tier {name}, because {reason}")
    return entry, sorted(set(omissions))


def _later_changes(model: ModelInfo, moment: datetime) -> list[str]:
    changes = []
    for price in reversed(model.prices if isinstance(model.prices, list) else []):
        if isinstance(price.constraint, TimeOfDateConstraint):
            raise Inexpressible("its price depends on the time of day")
        if not isinstance(price.constraint, StartDateConstraint) or price.constraint.active(moment):
            break
        changes.append(f"its new price from {price.constraint.start_date}")
    return changes


def _tier(model: ModelInfo, source: ModelPrice, omissions: list[str]) -> dict[str, Any]:
    prices = {name: price for name, price in vars(source).items() if price is not None}
    if prices.pop(_FILE_SEARCHES, None) is not None:
        omissions.append("file searches")
    if uncounted := sorted(prices.keys() - _FIELDS.keys()):
        raise Inexpressible(f"it has rates for units that are not counted: {', '.join(uncounted)}")
    if not prices and model.id.endswith(":free"):
        prices["input_mtok"] = Decimal(0)
    if "input_mtok" not in prices:
        raise Inexpressible("the source gives no price for its input")
    _spell_out_implied_rates(model, prices)

    tiered = [price for price in prices.values() if isinstance(price, TieredPrices)]
    thresholds = {tier.start for price in tiered for tier in price.tiers}
    return {
        **_rates(prices, 0, omissions),
        "above_input_tokens": {n: _rates(prices, n + 1, omissions) for n in thresholds},
    }


def _spell_out_implied_rates(model: ModelInfo, prices: dict[str, Any]) -> None:
    """The source bills a count that has no rate at the rate of the count that it is part of."""
    prices.setdefault("output_mtok", Decimal(0))  # embeddings and classifiers
    prices.setdefault("cache_read_mtok", prices["input_mtok"])
    # Where writes have their own rate, writes for an hour cost more: that rate stays unknown.
    if "cache_write_mtok" not in prices:
        prices["cache_write_mtok"] = prices["cache_write_1h_mtok"] = prices["input_mtok"]
    # Only Gemini bills audio as text. Elsewhere audio costs many times more.
    if model.id.startswith("gemini") and "input_audio_mtok" not in prices:
        prices["input_audio_mtok"] = prices["input_mtok"]
        prices["cache_audio_read_mtok"] = prices["cache_read_mtok"]


def _rates(prices: dict[str, Any], input_tokens: int, omissions: list[str]) -> dict[str, int]:
    rates = {}
    for name, price in prices.items():
        micro_usd = _dollars(price, input_tokens) * 10**6
        if abs(micro_usd - round(micro_usd)) < _FLOAT_NOISE_MICRO_USD:
            rates[_FIELDS[name]] = round(micro_usd)
        elif name in ("input_mtok", "output_mtok"):
            raise Inexpressible(f"{_FIELDS[name]} is not a whole number")
        else:
            omissions.append(f"{_FIELDS[name]}, because it is not a whole number")
    return rates


def _dollars(price: Decimal | TieredPrices, input_tokens: int) -> Decimal:
    if not isinstance(price, TieredPrices):
        return price
    return [price.base, *(tier.price for tier in price.tiers if input_tokens > tier.start)][-1]
