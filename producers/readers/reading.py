"""What the readers make of a response."""

from dataclasses import dataclass, field

from runmeter.contract.wire import Counts, StopReason


@dataclass(slots=True)
class Reading:
    """What a provider reported about one call, in the wire contract's terms."""

    counts: Counts = field(default_factory=Counts)
    model: str | None = None
    # None for the standard tier.
    service_tier: str | None = None
    stop_reason: StopReason | None = None
    # Something was billed that `counts` cannot describe, so the cost is unknown.
    other_unit: str | None = None
    # Further calls that the same response billed. One without a model used this call's.
    extra_calls: tuple["Reading", ...] = ()
