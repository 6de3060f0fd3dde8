from runmeter.contract.wire import Call
from runmeter.pricing import PriceSchedule
from tests.wire import usage


def call(*counts, **more):
    return Call(1, 0, 0, 0, 1, **usage(*counts, **more))


def rates(input_usd, output_usd, **more_usd):
    """A table of rates, from dollars per million tokens."""
    dollars = {"input": input_usd, "output": output_usd, **more_usd}
    return {f"{name}_micro_usd_per_million": round(usd * 10**6) for name, usd in dollars.items()}


def schedule(prices, version=1, **more):
    return PriceSchedule.from_dict({"version": version, "prices": prices, **more})
