"""What the host or an integration has said of a call besides its usage. Most calls have none."""

from collections.abc import Callable

from runmeter.producers.api.call_readings import add_not_billed, add_reading, add_tier, billed_tier
from runmeter.producers.api.usage import Usage
from runmeter.producers.delivery.buffer import EventDict
from runmeter.producers.readers import Reading

# What a unit's quantity takes in the buffer, counted as characters.
_QUANTITY_LENGTH = 32


class CallDetails:
    __slots__ = (
        "client_reading",
        "first_token_at_ms",
        "is_regional",
        "not_billed",
        "pending_id",
        "pinned_reading",
        "seen_by_client",
        "service_tier",
    )

    def __init__(self) -> None:
        self.service_tier: str | None = None
        self.is_regional = self.not_billed = False
        self.pending_id: str | None = None
        self.first_token_at_ms: int | None = None
        # An instrumented client saw the request, and perhaps read the response.
        self.seen_by_client = False
        self.client_reading: Reading | None = None
        # Where the host made several requests in this call, reads the one that it stands for.
        self.pinned_reading: Callable[[], Reading] | None = None

    def fill_in(self, call: EventDict, result: Usage | Reading | None, *, is_extra: bool) -> int:
        """Add the result and these details to the event, and return the length of their text.

        An extra call is a further one that the same response billed.
        """
        text_length = 0
        tier, is_free = self.service_tier, self.not_billed
        pending_id = None if is_extra else self.pending_id
        if self.first_token_at_ms is not None and not is_extra:
            before_end_ms = call["at_ms"] - self.first_token_at_ms
            if 0 <= before_end_ms <= call["duration_ms"]:
                call["first_token_ms"] = call["duration_ms"] - before_end_ms
        # The worker ignores the usage of a pending call, so `run.usage` must not count it either.
        if isinstance(result, Usage):
            if pending_id is None:
                call |= result.stated
        elif result is not None:
            is_free, pending_id = is_free or result.not_billed, pending_id or result.pending_id
            add_reading(call, result, with_usage=pending_id is None)
            text_length += len(call.get("response_model", ""))
            if reply_id := result.reply_id:
                # The sender's thread hashes it.
                call["response_hash"] = reply_id
                text_length += len(reply_id)
            tier = billed_tier(tier, result.service_tier)
        if tier is not None or self.is_regional:
            add_tier(call, tier, self.is_regional)
        if is_free:
            add_not_billed(call)
        elif pending_id is not None:
            call["pending_id"] = pending_id
            text_length += len(pending_id)
        if "units" in call:
            text_length += sum(len(unit) + _QUANTITY_LENGTH for unit in call["units"])
        return text_length


# Shared by all calls until they have a detail, and so never changed.
NO_DETAILS = CallDetails()
