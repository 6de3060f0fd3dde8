"""The options that every integration takes."""

from dataclasses import dataclass

from runmeter.errors import InvalidSettings
from runmeter.producers import Meter


@dataclass(frozen=True, slots=True)
class Options:
    meter: Meter
    # The prefix of the price keys, where the host has stated it.
    provider: str | None = None
    # An attempt that is answered with HTTP 4xx is not billed.
    refusals_are_free: bool = False
    # What a framework calls the provider, for an address that does not tell.
    presumed_provider: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.meter, Meter):
            raise InvalidSettings(f"meter must be a Meter, not {type(self.meter).__name__}")
        if self.provider is not None and not (isinstance(self.provider, str) and self.provider):
            raise InvalidSettings("provider must be a name, such as 'openai'")
        if not isinstance(self.refusals_are_free, bool):
            raise InvalidSettings("refusals_are_free must be True or False")
