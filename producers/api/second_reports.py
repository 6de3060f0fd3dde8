"""What counts when the host records usage that an instrumented client may have counted already."""

from collections.abc import Mapping
from dataclasses import replace

from runmeter.producers.api import counted_calls
from runmeter.producers.api.call_readings import billed_tier, result_of
from runmeter.producers.api.trace import Trace
from runmeter.producers.host.faults import warn
from runmeter.producers.readers import Reading


def instead_of(
    reading: Reading, trace: Trace, provider: str, model: str, tier: str | None
) -> Reading | None:
    """None if no client has reported this response, which then counts as it is."""
    replies, turn = trace.core.counted_replies, trace.turn
    if instead := replies.match_result(reading):
        warn(
            "A batch's result was recorded that its instrumented client had reported, so this "
            "call may be stored with no cost, or an unknown one. Leave it to the client."
        )
        return replace(instead, model=reading.model, stop_reason=reading.stop_reason)
    if replies.match(reading, turn):
        warn(
            "A response was recorded that its instrumented client had counted, so this call "
            "is stored with no tokens or cost. Begin the call before its request."
        )
        counted_calls.match_tokens(turn.by_tokens, model, reading.counts)
        # It may be the result of that client's pending call, which another client has fetched.
        if replies.is_pending(reading) and (result := result_of(provider, reading)):
            trace.core.emit_result(result)
        return Reading(model=reading.model, stop_reason=reading.stop_reason, not_billed=True)
    # Such as a response's usage alone, an embedding, or a reply of Bedrock's Converse.
    is_bare = not (reading.reply_id or (reading.model and reading.stop_reason))
    lacks_id = is_bare or replies.has_forgotten
    counts = reading.counts if lacks_id else {}
    tier = billed_tier(tier, reading.service_tier)
    if reading.counts and may_be_counted(counts, trace, provider, model, tier):
        return Reading(model=reading.model, stop_reason=reading.stop_reason)
    return None


def may_be_counted(
    counts: Mapping[str, object], trace: Trace, provider: str, model: str, tier: str | None
) -> bool:
    """Without a response's id, a second report cannot be told from a call that is alike."""
    if not (
        counted_calls.match_tokens(trace.turn.by_tokens, model, counts)
        or (tier and trace.core.counted_replies.may_be_result(provider, tier))
    ):
        return False
    warn(
        "Usage was recorded that an instrumented client seems to have counted, so this call "
        "is stored with unknown tokens and cost. Begin the call before its request."
    )
    return True
