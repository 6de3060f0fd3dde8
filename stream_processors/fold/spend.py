"""What a batch adds to the totals that outlive retention."""

from collections import defaultdict
from dataclasses import dataclass

from runmeter.contract.wire import Call
from runmeter.stream_processors.fold.state import RunState, TurnState
from runmeter.stream_processors.fold.totals import is_reported

QUARTER_HOUR_MS = 900_000

# The quarter hour's number, service, agent, customer, provider, model.
Slice = tuple[int, str | None, str | None, str | None, str, str]


@dataclass(slots=True)
class Spend:
    """A sample is a call that reported that kind of token."""

    calls: int = 0
    calls_without_usage: int = 0
    calls_without_price: int = 0
    failed_calls: int = 0
    duration_ms: int = 0
    input_tokens: int = 0
    input_samples: int = 0
    output_tokens: int = 0
    output_samples: int = 0
    cache_read_tokens: int = 0
    cache_read_samples: int = 0
    cache_write_tokens: int = 0
    cache_write_samples: int = 0
    reasoning_tokens: int = 0
    reasoning_samples: int = 0
    known_cost_pico_usd: int = 0

    def add_call(self, call: Call, cost_pico_usd: int | None) -> None:
        self.calls += 1
        self.duration_ms += call.duration_ms
        if cost_pico_usd is not None:
            self.known_cost_pico_usd += cost_pico_usd
        elif is_reported(call):
            self.calls_without_price += 1
        else:
            self.calls_without_usage += 1
        if call.stop_reason == "error":
            self.failed_calls += 1
        if (tokens := call.input_tokens) is not None:
            self.input_tokens += tokens
            self.input_samples += 1
        if (tokens := call.output_tokens) is not None:
            self.output_tokens += tokens
            self.output_samples += 1
        if (tokens := call.cache_read_tokens) is not None:
            self.cache_read_tokens += tokens
            self.cache_read_samples += 1
        if (tokens := call.cache_write_tokens) is not None:
            self.cache_write_tokens += tokens
            self.cache_write_samples += 1
        if (tokens := call.reasoning_tokens) is not None:
            self.reasoning_tokens += tokens
            self.reasoning_samples += 1

    def add_late_price(self, cost_pico_usd: int) -> None:
        """A call that an earlier batch added without a price has one now."""
        self.calls_without_price -= 1
        self.known_cost_pico_usd += cost_pico_usd


SpendBySlice = defaultdict[Slice, Spend]


def slice_of(call: Call, run: RunState, turn: TurnState) -> Slice:
    return (
        call.at_ms // QUARTER_HOUR_MS,
        run.service,
        run.agent,
        turn.customer,
        call.provider,
        call.response_model or call.model,
    )
