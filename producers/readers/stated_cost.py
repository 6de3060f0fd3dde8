"""The amount that whoever bills has put in the `usage` of a reply in OpenAI's shape."""

from decimal import Context, Decimal

from runmeter.producers.readers.fields import Fields, Unreadable, fields
from runmeter.producers.readers.reading import Reading

_EXACT = Context(prec=60, traps=[])


def read_stated_cost(usage: Fields, reading: Reading) -> None:
    if (cost := usage("cost")) is None:
        if (ticks := usage("cost_in_usd_ticks")) is not None:  # xAI
            reading.state_cost(_EXACT.scaleb(_number(ticks), -10))
        elif (estimate := usage("estimated_cost")) is not None:  # DeepInfra
            reading.state_cost(estimate)
    elif not isinstance(cost, int | float | str):  # Perplexity
        parts = fields(cost)
        if parts("currency") in (None, "USD") and parts("total_cost") is not None:
            reading.state_cost(parts("total_cost"))
        else:
            reading.units["stated_cost"] = None
    else:
        upstream = fields(usage("cost_details"))("upstream_inference_cost")
        state_routers_cost(reading, cost, upstream, usage("is_byok"))


def state_routers_cost(reading: Reading, cost: object, upstream: object, is_byok: object) -> None:
    """With the customer's own key, OpenRouter's `cost` is its fee, and the provider bills too."""
    if cost is None:
        return
    if is_byok and upstream:
        reading.state_cost(_EXACT.add(_number(cost), _number(upstream)))
    elif is_byok or (is_byok is None and upstream and upstream != cost):
        reading.cost_usd, reading.units["upstream_cost"] = None, None
    else:
        reading.state_cost(cost)


def _number(value: object) -> Decimal:
    if type(value) not in (int, float, str, Decimal):
        raise Unreadable("a cost is not a number")
    return _EXACT.create_decimal(str(value))
