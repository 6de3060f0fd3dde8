"""Turns the providers' words into ours, so that no text of theirs is passed on."""

from enum import Enum

from runmeter.contract.limits import STANDARD_TIERS
from runmeter.contract.wire import StopReason

_STOP_WORDS: dict[StopReason, str] = {
    "stop": "stop end_turn stop_sequence complete completed eos eos_token",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "tool_use": "tool_use tool_calls tool_call function_call requires_action",
    "content_filter": (
        "content_filter content_filtered guardrail_intervened refusal sensitive safety "
        "recitation blocklist prohibited_content spii model_armor image_safety "
        "image_prohibited_content image_recitation error_toxic"
    ),
    "error": (
        "error failed timeout server_timeout schema_enforcement_failed malformed_function_call "
        "malformed_response malformed_model_output malformed_tool_use unexpected_tool_call"
    ),
    "cancelled": "cancelled user_cancel",
}
_STOP_REASONS: dict[str, StopReason | None] = {
    **{said: reason for reason, words in _STOP_WORDS.items() for said in words.split()},
    **dict.fromkeys(("", "finish_reason_unspecified", "queued", "in_progress")),
}

_TIERS: dict[str, str | None] = {
    **dict.fromkeys(("", *STANDARD_TIERS)),
    **dict.fromkeys(("unspecified", "service_tier_unspecified", "traffic_type_unspecified")),
    **{tier: tier for tier in ("batch", "flex", "priority", "fast", "ultrafast")},
    **{tier: tier for tier in ("scale", "reserved", "provisioned", "performance", "optimized")},
    "deferred": "deferred",
    "on_demand_flex": "flex",
    "on_demand_priority": "priority",
    "on_demand_offpeak": "offpeak",
    "provisioned_throughput": "provisioned",
}


def word(value: object) -> str:
    """A provider's constant in lower case, to compare with. Empty if there is none."""
    if not value:
        return ""
    if type(value) is str:
        return value.lower()
    if isinstance(value, Enum):
        return (value.value if isinstance(value.value, str) else value.name).lower()
    return "other"


def stop_reason(value: object) -> StopReason | None:
    return _STOP_REASONS.get(word(value), "other")


def service_tier(tier: object, speed: object = None) -> str | None:
    """None is the standard tier. What we do not know is `other`, never the standard price."""
    if tier is speed is None:
        return None
    named = _TIERS.get(word(tier), "other")
    faster = _TIERS.get(word(speed), "other") if speed else None
    return "other" if named and faster and named != faster else named or faster


def in_region(region: str | None, tier: str | None) -> str | None:
    """A region is a tier, or goes in front of one, as in `eu-west-1_flex`."""
    if region is None or (tier and tier.startswith(region)):
        return tier
    return f"{region}_{tier}" if tier else region
