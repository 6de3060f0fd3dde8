"""What a report says of a group of calls and charges."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date, datetime
from operator import attrgetter
from typing import Any, Self

from runmeter.formats import exact_usd
from runmeter.periods import Period
from runmeter.pricing.totals import Totals, micro_usd

COLUMNS = (
    "known_cost_usd",
    "known_cost_micro_usd",
    "calls",
    "calls_without_usage",
    "calls_without_price",
    "failed_calls",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "duration_ms",
    "charges",
    "charges_without_price",
    "unverified_calls",
    "unverified_cost_usd",
    "calls_without_customer",
    "cost_without_customer_usd",
)
# When the calls are priced anew: what they did cost.
RECORDED = "recorded_cost_usd"


@dataclass
class NewPrices:
    """What a group costs under another price version."""

    totals: Totals = field(default_factory=Totals)
    unverified_pico_usd: int = 0
    without_customer_pico_usd: int = 0


# Neither this nor Group is frozen, because a frozen class is slow to make.
@dataclass(slots=True, unsafe_hash=True)
class ReportSums:
    """Exact sums. Tokens are None if no call had them, and the cost if nothing is priced."""

    calls: int = 0
    calls_without_usage: int = 0
    calls_without_price: int = 0
    charges: int = 0
    charges_without_price: int = 0
    failed_calls: int = 0
    duration_ms: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    known_cost_pico_usd: int | None = None
    # Two parts of the calls and charges, and of the known cost. Spans cannot show what they lack.
    unverified_calls: int = 0
    unverified_cost_pico_usd: int = 0
    calls_without_customer: int = 0
    cost_without_customer_pico_usd: int = 0
    recorded_cost_pico_usd: int | None = None

    @property
    def unknown_calls(self) -> int:
        return self.calls_without_usage + self.calls_without_price

    @property
    def unknown_costs(self) -> int:
        """Calls and charges. Unless this is 0, the known cost is only a part."""
        return self.unknown_calls + self.charges_without_price

    @property
    def is_empty(self) -> bool:
        return not (self.calls or self.charges)

    @property
    def known_cost_micro_usd(self) -> int | None:
        return None if self.known_cost_pico_usd is None else micro_usd(self.known_cost_pico_usd)

    @property
    def total_tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    @property
    def cache_hit_rate(self) -> float | None:
        """The share of input tokens that were reported as read from a cache."""
        read, sent = self.cache_read_tokens, self.input_tokens
        return read / sent if read is not None and sent else None

    @property
    def error_rate(self) -> float | None:
        return self.failed_calls / self.calls if self.calls else None

    @property
    def latency_ms(self) -> float | None:
        return self.duration_ms / self.calls if self.calls else None

    @property
    def unverified_share(self) -> float | None:
        return self.share_of_cost(self.unverified_cost_pico_usd)

    @property
    def share_without_customer(self) -> float | None:
        return self.share_of_cost(self.cost_without_customer_pico_usd)

    def share_of_cost(self, pico_usd: int | None) -> float | None:
        whole = self.known_cost_pico_usd
        return pico_usd / whole if whole and pico_usd is not None else None

    def __sub__(self, part: Self) -> Self:
        pairs = ((getattr(self, name), getattr(part, name)) for name in _FIELDS)
        rest: Any = (None if a is None else a - (b or 0) for a, b in pairs)
        return type(self)(*rest)

    def __add__(self, other: Self) -> Self:
        return self.plus([other])

    def plus(self, others: Iterable[Self]) -> Self:
        """A column at a time, which is far quicker than adding thousands one by one."""
        return self.of_columns(zip(*map(_values, (self, *others)), strict=True))

    @classmethod
    def of_columns(cls, columns: Iterable[Sequence[int | None]]) -> Self:
        """The sums of many groups, given each field's values."""
        sums: Any = (
            None
            if column[0] is None and column.count(None) == len(column)
            else sum(filter(None, column))
            for column in columns
        )
        return cls(*sums)

    def repriced(self, prices: NewPrices) -> Self:
        new = prices.totals
        fully_priced = new.reported_calls - new.unpriced_calls + new.charges - new.unpriced_charges
        has_cost = fully_priced or new.known_cost_pico_usd
        return replace(
            self,
            known_cost_pico_usd=new.known_cost_pico_usd if has_cost else None,
            calls_without_price=new.unpriced_calls,
            charges_without_price=new.unpriced_charges,
            unverified_cost_pico_usd=prices.unverified_pico_usd,
            cost_without_customer_pico_usd=prices.without_customer_pico_usd,
            recorded_cost_pico_usd=self.known_cost_pico_usd,
        )

    def as_row(self, key: Mapping[str, Any] = {}) -> dict[str, Any]:
        """The key, the fields and the amounts in dollars. Spelled out, since that is quicker."""
        return {
            **key,
            "calls": self.calls,
            "calls_without_usage": self.calls_without_usage,
            "calls_without_price": self.calls_without_price,
            "charges": self.charges,
            "charges_without_price": self.charges_without_price,
            "failed_calls": self.failed_calls,
            "duration_ms": self.duration_ms,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cache_read_tokens": self.cache_read_tokens,
            "cache_write_tokens": self.cache_write_tokens,
            "reasoning_tokens": self.reasoning_tokens,
            "known_cost_pico_usd": self.known_cost_pico_usd,
            "unverified_calls": self.unverified_calls,
            "unverified_cost_pico_usd": self.unverified_cost_pico_usd,
            "calls_without_customer": self.calls_without_customer,
            "cost_without_customer_pico_usd": self.cost_without_customer_pico_usd,
            "recorded_cost_pico_usd": self.recorded_cost_pico_usd,
            "known_cost_usd": exact_usd(self.known_cost_pico_usd),
            "known_cost_micro_usd": self.known_cost_micro_usd,
            "unverified_cost_usd": exact_usd(self.unverified_cost_pico_usd),
            "cost_without_customer_usd": exact_usd(self.cost_without_customer_pico_usd),
            RECORDED: exact_usd(self.recorded_cost_pico_usd),
        }


_FIELDS = [each.name for each in fields(ReportSums)]
_values = attrgetter(*_FIELDS)


@dataclass(slots=True)
class Group:
    """`key` has a value for each dimension: an hour's start, a date, 2026-06, 2026-Q2, a name."""

    key: dict[str, datetime | date | str | None]
    sums: ReportSums
    # The hour, day, month or quarter, if the report is by one.
    period: Period | None = None

    @property
    def name(self) -> str | None:
        """The value of the first dimension, as text."""
        value = next(iter(self.key.values()), None)
        return None if value is None else str(value)

    def as_row(self) -> dict[str, Any]:
        return self.sums.as_row(self.key)
