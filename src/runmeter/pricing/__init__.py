"""Price files, their versions, and the one function that turns a call's usage into money."""

from runmeter.pricing.history import PriceHistory, PriceVersion
from runmeter.pricing.schedule import Price, PriceSchedule

__all__ = ["Price", "PriceHistory", "PriceSchedule", "PriceVersion"]
