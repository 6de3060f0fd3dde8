"""Reads the model and the usage out of what LangChain gives a callback."""

from typing import Any

from langchain_core.outputs import LLMResult

from runmeter.producers.integrations.framework_usage import (
    Served,
    proven_counts,
    served,
)
from runmeter.producers.readers import Reading, read
from runmeter.producers.readers.stated_cost import state_routers_cost
from runmeter.producers.readers.words import service_tier, stop_reason

_ADDRESS_FIELDS = (
    "openai_api_base",
    "anthropic_api_url",
    "groq_api_base",
    "api_base",
    "base_url",
    "endpoint",
    "endpoint_url",
)
# Fields beside the content that tell of a hosted tool: Gemini's, Groq's, OpenAI's, Perplexity's.
_TOOL_FIELDS = ("grounding_metadata", "executed_tools", "tool_outputs", "search_results")
# Blocks of content that the provider bills apart, and that LangChain's counts leave out.
_BILLED_BLOCKS = (
    "web_search_call",
    "web_search_tool_result",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "server_tool_call",
    "advisor_tool_result",
    "compaction",
    "image",
    "image_url",
)


def requested_model(
    serialized: dict[str, Any], metadata: dict[str, Any], parameters: dict[str, Any]
) -> Served:
    settings = {**(serialized.get("kwargs") or {}), **parameters}
    address = next(filter(None, map(settings.get, _ADDRESS_FIELDS)), None)
    name = metadata.get("ls_provider")
    # Claude on Vertex AI goes by Anthropic's name, and Gemini there by the Gemini API's.
    if settings.get("vertexai") is True or "vertex" in str(settings.get("_type")):
        name = "vertex"
    return served(name, metadata.get("ls_model_name"), address, settings)


def is_cached(result: LLMResult) -> bool:
    """LangChain's own cache replays a message with its old usage, and marks it so."""
    return (getattr(_message(result), "usage_metadata", None) or {}).get("total_cost") == 0


def read_result(provider: str, result: LLMResult) -> Reading:
    message = _message(result)
    said = {**(result.llm_output or {}), **getattr(message, "response_metadata", {})}
    reading = Reading()
    if raw := said.get("token_usage") or said.get("usage"):
        reading = read(provider, {"usage": raw, "service_tier": said.get("service_tier")})
    if not reading.counts:
        reading = _read_converted(getattr(message, "usage_metadata", None) or {}, said)
    if provider == "openrouter" and reading.cost_usd is None:
        stated = {**(raw if isinstance(raw, dict) else {}), **said}
        upstream = (stated.get("cost_details") or {}).get("upstream_inference_cost")
        state_routers_cost(reading, stated.get("cost"), upstream, stated.get("is_byok"))
    is_accounted_for = reading.units or reading.extra_calls or reading.cost_usd is not None
    if not is_accounted_for and _has_used_hosted_tool(message, said):
        reading.units["server_tool"] = None
    # Bedrock's reply drops the region prefix that sets the price.
    if provider != "bedrock":
        reading.model = said.get("model_name") or said.get("model")
    reading.stop_reason = stop_reason(said.get("stop_reason") or said.get("finish_reason"))
    return reading


def _has_used_hosted_tool(message: Any, said: dict[str, Any]) -> bool:
    beside = {**said, **getattr(message, "additional_kwargs", {})}
    content = getattr(message, "content", "")
    blocks = content if isinstance(content, list) else []
    return any(map(beside.get, _TOOL_FIELDS)) or any(
        isinstance(block, dict) and block.get("type") in _BILLED_BLOCKS for block in blocks
    )


def _message(result: LLMResult) -> Any:
    """The first candidate. Each of them carries the usage of the whole call."""
    candidates = result.generations[0] if result.generations else []
    return getattr(candidates[0], "message", None) if candidates else None


def _read_converted(usage: dict[str, Any], said: dict[str, Any]) -> Reading:
    inputs, input_tier = _details(usage.get("input_token_details"))
    outputs, _ = _details(usage.get("output_token_details"))
    hour = inputs.get("ephemeral_1h_input_tokens") or 0
    by_lifetime = hour + (inputs.get("ephemeral_5m_input_tokens") or 0)
    counts = proven_counts(
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        cache_read_tokens=inputs.get("cache_read"),
        cache_write_tokens=inputs.get("cache_creation") or by_lifetime,
        cache_write_1h_tokens=hour,
        input_audio_tokens=inputs.get("audio"),
        reasoning_tokens=outputs.get("reasoning"),
        output_audio_tokens=outputs.get("audio"),
    )
    return Reading(counts, service_tier=service_tier(input_tier or said.get("service_tier")))


def _details(details: dict[str, Any] | None) -> tuple[dict[str, Any], str | None]:
    """On the flex and priority tiers, the tier's name is put before each key."""
    details = details or {}
    tier = next((tier for tier in ("flex", "priority") if tier in details), None)
    return {key.removeprefix(f"{tier}_"): count for key, count in details.items()}, tier
