"""How calls add up to usage and cost, for a run and for a turn alike."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from runmeter.contract.wire import Call
    from runmeter.pricing import PriceSchedule

UsageStatus = Literal["reported", "partial", "unavailable"]
CostStatus = Literal["known", "unknown_usage", "unknown_price"]


_TOKEN_KINDS = (
    *("input_tokens", "output_tokens"),
    *("cache_read_tokens", "cache_write_tokens", "reasoning_tokens"),
)


class RunUsage(NamedTuple):
    """The last eight columns of `run_summaries`."""

    input_tokens: int | None
    output_tokens: int | None
    reported_model_calls: int
    unreported_model_calls: int
    usage_status: UsageStatus
    cost_micro_usd: int | None
    cost_status: CostStatus
    price_version: int | None


def is_reported(call: "Call") -> bool:
    return call.input_tokens is not None and call.output_tokens is not None


def price_call(
    call: "Call", schedule: "PriceSchedule | None"
) -> tuple[int | None, str | None, str | None]:
    """A call's cost in pico-USD, the price key that it matched, and the rate that it lacks."""
    if not is_reported(call):
        return None, None, None
    if call.not_billed:
        return 0, None, None
    if schedule is None:
        return None, None, "price version"
    return schedule.price(call)


def micro_usd(pico_usd: int) -> int:
    """The one rounding: half up."""
    return (pico_usd + 500_000) // 1_000_000


@dataclass(slots=True)
class Totals:
    """Sums over the calls that arrived. A kind of token that none reported stays None."""

    # First, because a stored row begins with it.
    known_cost_pico_usd: int = 0
    calls: int = 0
    reported_calls: int = 0
    unpriced_calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None

    def add_call(self, call: "Call", cost_pico_usd: int | None) -> None:
        self.calls += 1
        if cost_pico_usd is not None:
            self.reported_calls += 1
            self.known_cost_pico_usd += cost_pico_usd
        elif is_reported(call):
            self.reported_calls += 1
            self.unpriced_calls += 1
        # Spelled out, because this runs for every call that the worker stores.
        if (tokens := call.input_tokens) is not None:
            self.input_tokens = (self.input_tokens or 0) + tokens
        if (tokens := call.output_tokens) is not None:
            self.output_tokens = (self.output_tokens or 0) + tokens
        if (tokens := call.cache_read_tokens) is not None:
            self.cache_read_tokens = (self.cache_read_tokens or 0) + tokens
        if (tokens := call.cache_write_tokens) is not None:
            self.cache_write_tokens = (self.cache_write_tokens or 0) + tokens
        if (tokens := call.reasoning_tokens) is not None:
            self.reasoning_tokens = (self.reasoning_tokens or 0) + tokens

    def add_totals(self, other: "Totals", sign: int) -> None:
        self.calls += sign * other.calls
        self.reported_calls += sign * other.reported_calls
        self.unpriced_calls += sign * other.unpriced_calls
        self.known_cost_pico_usd += sign * other.known_cost_pico_usd
        for kind in _TOKEN_KINDS:
            if (tokens := getattr(other, kind)) is not None:
                setattr(self, kind, (getattr(self, kind) or 0) + sign * tokens)

    def add_late_price(self, cost_pico_usd: int) -> None:
        """A call that was added without a price has one now."""
        self.unpriced_calls -= 1
        self.known_cost_pico_usd += cost_pico_usd

    def statuses(self, expected_calls: int, *, settled: bool) -> tuple[UsageStatus, CostStatus]:
        """`settled` says that there can be no calls besides the expected ones."""
        if not settled or self.reported_calls < expected_calls:
            return "partial" if self.reported_calls else "unavailable", "unknown_usage"
        return "reported", "unknown_price" if self.unpriced_calls else "known"

    def summary(self, expected_calls: int, price_version: int | None) -> RunUsage:
        usage_status, cost_status = self.statuses(expected_calls, settled=True)
        return RunUsage(
            input_tokens=self.input_tokens if expected_calls else 0,
            output_tokens=self.output_tokens if expected_calls else 0,
            reported_model_calls=self.reported_calls,
            unreported_model_calls=expected_calls - self.reported_calls,
            usage_status=usage_status,
            cost_micro_usd=micro_usd(self.known_cost_pico_usd) if cost_status == "known" else None,
            cost_status=cost_status,
            price_version=price_version,
        )
