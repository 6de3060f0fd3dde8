"""Turns a reader's account of a response into the fields of a call, or of a late result."""

from dataclasses import replace
from typing import Any, cast, get_args

from runmeter.contract.limits import STANDARD_TIERS
from runmeter.contract.wire import LateUsage, Result, StopReason
from runmeter.errors import InvalidUsage
from runmeter.producers.api.endings import execution_status
from runmeter.producers.api.usage import Usage
from runmeter.producers.host.faults import warn
from runmeter.producers.host.interruptions import raise_if_interruption
from runmeter.producers.host.values import code, name
from runmeter.producers.readers import Reading, StreamReader, pending_id_of, read
from runmeter.producers.readers.words import word

_STOP_REASONS = get_args(StopReason)
_REGIONAL = "regional"
_SIGNS_OF_USAGE = {"input_tokens", "units", "cost_usd"}


def stop_reason_of(error: BaseException) -> StopReason:
    return "cancelled" if execution_status(error) == "cancelled" else "error"


def stream_reading(reader: StreamReader, error: BaseException | None) -> Reading:
    reading = reader.reading(cut=error is not None)
    if error is not None and reading.stop_reason is None:
        reading.stop_reason = stop_reason_of(error)
    return reading


def as_part_of(whole: Reading, extra: Reading) -> Reading:
    tier = extra.service_tier or whole.service_tier
    return replace(extra, model=extra.model or whole.model, service_tier=tier)


def is_same_response(by_client: Reading, by_host: Reading) -> bool:
    if by_client.reply_id != by_host.reply_id:
        return False
    return bool(by_client.pending_id) or not by_host.counts or by_client.counts == by_host.counts


def add_reading(call: dict[str, Any], reading: Reading, *, with_usage: bool = True) -> None:
    if with_usage:
        try:
            # Checked again, as an integration may have built the reading itself.
            units = None if reading.units == {} else reading.units
            call.update(Usage(**reading.counts, units=units, usd=reading.cost_usd).stated)
        except InvalidUsage as error:
            raise_if_interruption(error)
            warn("A response's usage was not valid, so its call is unreported.")
    if reading.model:
        call["response_model"] = name(reading.model)
    if reading.stop_reason is not None:
        known = reading.stop_reason in _STOP_REASONS
        call["stop_reason"] = reading.stop_reason if known else "other"


def billed_tier(given: str | None, reported: str | None) -> str | None:
    """The caller's wins, unless it is `auto`, which leaves the choice to the provider."""
    return reported if given is None or word(given) == "auto" else given


def add_tier(call: dict[str, Any], tier: str | None, is_regional: bool) -> None:
    if tier is not None and word(tier) not in ("", *STANDARD_TIERS):
        if is_regional and not str(tier).startswith(_REGIONAL):
            tier = f"{_REGIONAL}_{code(tier, 'service_tier')}"
        call["service_tier"] = code(tier, "service_tier")
    elif is_regional:
        call["service_tier"] = _REGIONAL


def add_not_billed(call: dict[str, Any]) -> None:
    call["not_billed"] = True
    call.setdefault("input_tokens", 0)
    call.setdefault("output_tokens", 0)


def checked_pending_id(provider: str, providers_id: object) -> str | None:
    if isinstance(providers_id, str) and providers_id:
        return pending_id_of(provider, str.__str__(providers_id))
    warn("The id of a pending call must be text, so the call's cost stays unknown.")
    return None


def result_by_hand(
    provider: str, providers_id: str, response: object, tier: str | None
) -> Result | None:
    provider = name(provider)
    if (pending_id := checked_pending_id(provider, providers_id)) is None:
        return None
    if isinstance(response, Usage):
        counts = dict(response.stated)
        units, cost_usd = counts.pop("units", {}), counts.pop("cost_usd", None)
        reading = Reading(cast(Any, counts), units=units, cost_usd=cost_usd)
    else:
        reading = read(provider, response)
    reading.pending_id = pending_id
    reading.service_tier = billed_tier(tier, reading.service_tier)
    if reading.fault:
        warn_of_missing_usage(reading)
    return late_result(reading)


def result_of(provider: str, reading: Reading) -> Result | None:
    pending_id = pending_id_of(provider, reading.reply_id or "")
    return late_result(replace(reading, pending_id=pending_id, may_lack_call=True))


def late_result(reading: Reading) -> Result | None:
    """None while the usage has not come: only a call's first result counts, so it must be final."""
    pending_id = reading.pending_id
    if not (pending_id and (reading.is_reported or reading.not_billed)):
        return None
    if reading.extra_calls:
        # A result cannot add calls to its run, and the cost without them would be too low.
        reading = replace(reading, units=reading.units | {"further_calls": None})
    usage: dict[str, Any] = {}
    add_reading(usage, reading)
    if not (reading.not_billed or usage.keys() & _SIGNS_OF_USAGE):
        return None
    # Without a tier of its own, a result leaves the call's standing.
    if reading.service_tier is not None:
        add_tier(usage, reading.service_tier, is_regional=False)
    if reading.not_billed:
        add_not_billed(usage)
    result: Result = {"pending_id": pending_id, "usage": cast(LateUsage, usage)}
    if reading.may_lack_call:
        result["may_lack_call"] = True
    return result


def warn_of_missing_usage(reading: Reading) -> None:
    cause = reading.fault or (
        "no input and output tokens were found. `record` takes a whole response, its dict or "
        "a Usage; `stream` takes chunks, which from OpenAI's chat API need include_usage"
    )
    warn(f"A call's usage could not be read, so its cost is unknown: {cause}.")
