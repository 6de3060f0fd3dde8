"""What a gateway's headers say of the reply that it passes on, whichever SDK has asked."""

import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache

from runmeter.producers.readers import Reading
from runmeter.producers.readers.fields import Unreadable, model_name
from runmeter.producers.readers.providers import has_regional_surcharge, provider_at, provider_named
from runmeter.producers.readers.words import in_region

_CACHE_STATUS = (
    "cf-aig-cache-status",
    "helicone-cache",
    "x-bt-cached",
    "x-cache-status",
    "x-llmgateway-cache",
    "x-openrouter-cache-status",
    "x-portkey-cache-status",
)
_HIT = re.compile(r"(?<![a-z])hit\b", re.IGNORECASE)
# LiteLLM names the cache's entry only on a hit.
_LITELLM_HIT = "x-litellm-cache-key"
_LITELLM_COST = "x-litellm-response-cost"
_LITELLM_MODEL = "x-litellm-model-name"
_LITELLM_ADDRESS = "x-litellm-model-api-base"
_LITELLM = (_LITELLM_COST, _LITELLM_MODEL, "x-litellm-call-id", "x-litellm-model-group")
_AZURE_MODEL = "x-ms-served-model"
# A gateway names the host in these, and passes on those below, which only that host sends.
_NAMING_HOST = ("helicone-provider", "x-portkey-provider")
_OF_HOST = {"x-ms-region": "azure", "x-amzn-bedrock-input-token-count": "bedrock"}
# The providers that an unknown address is taken for.
PRESUMED = ("openai", "anthropic", "google")
_NAMES = frozenset((*_LITELLM, _LITELLM_ADDRESS, _AZURE_MODEL, *_NAMING_HOST, *_OF_HOST))
_ROUNDING_USD = Decimal("1e-9")
# With these, a request tells Helicone or Portkey where to send it.
_NAMING_TARGET = ("helicone-target-url", "helicone-openai-api-base", "x-portkey-custom-host")


def target_in(request_headers: Mapping[str, object]) -> str | None:
    """The known address to which a gateway is asked to pass the request on."""
    for name, value in request_headers.items():
        if name.lower() in _NAMING_TARGET and isinstance(value, str) and provider_at(value):
            return value.rstrip("/")
    return None


def read_gateway(
    reading: Reading, headers: Mapping[str, str], provider: str, *, is_stream: bool
) -> None:
    names = _worth_reading(tuple(headers))
    if not names or reading.pending_id or reading.not_billed:
        return
    said = {name: headers[name] for name in names}
    hits = [name for name, value in said.items() if "cache" in name and _HIT.search(value)]
    if said.get(_LITELLM_HIT) or any(name in _CACHE_STATUS for name in hits):
        reading.not_billed, reading.cost_usd, reading.extra_calls = True, None, ()
    elif hits:
        # It may be a replayed reply, or only the provider's cache of the prompt.
        reading.cost_usd, reading.units["cached_reply"] = None, None
    elif any(name in said for name in _LITELLM):
        # A stream's headers leave before its cost is known.
        _read_litellm(reading, said, provider, None if is_stream else said.get(_LITELLM_COST))
    else:
        # Azure's Responses API has the deployment's name in the body.
        reading.model = model_name(said.get(_AZURE_MODEL)) or reading.model
        if provider in PRESUMED and reading.cost_usd is None and _hosts_in(said) - {provider}:
            reading.units["served_host"] = None


@lru_cache(maxsize=64)
def _worth_reading(names: tuple[str, ...]) -> tuple[str, ...]:
    """A server sends the same names each time, and httpx is slow to find one that is absent."""
    return tuple(
        name for name in names if name in _NAMES or ("cache" in name and name != "cache-control")
    )


def _hosts_in(said: Mapping[str, str]) -> set[str]:
    # Portkey's `@slug` is the customer's own name for a key, which may be any host's.
    named = (said[name] for name in _NAMING_HOST if name in said)
    hosts = {provider_named(each) for each in named if each and not each.startswith("@")}
    return hosts | {host for name, host in _OF_HOST.items() if name in said}


def _read_litellm(
    reading: Reading, headers: Mapping[str, str], provider: str, cost: str | None
) -> None:
    """The body has the name that was asked for, which may be any model's on any host."""
    host, _, served = headers.get(_LITELLM_MODEL, "").partition("/")
    # LiteLLM has also said 0 for a model that it has no price for.
    if cost and cost not in ("None", "0", "0.0"):
        _state_cost(reading, cost)
    address = headers.get(_LITELLM_ADDRESS)
    # LiteLLM's `openai/` also stands for any other host that speaks that API.
    if host == provider and model_name(served) and provider_at(address) in (None, provider):
        reading.model = served
        if has_regional_surcharge(address, served):
            reading.service_tier = in_region("regional", reading.service_tier)
    elif reading.cost_usd is None:
        reading.units["served_model"] = None


def _state_cost(reading: Reading, cost: str) -> None:
    in_body = reading.cost_usd
    try:
        reading.state_cost(cost)
        agrees = abs(Decimal(in_body or cost) - Decimal(cost)) <= _ROUNDING_USD
    except Unreadable:
        agrees = False
    if agrees:
        reading.extra_calls = tuple(replace(each, cost_usd="0") for each in reading.extra_calls)
    else:
        reading.cost_usd, reading.units["stated_cost"] = None, None
