"""The OpenAI Agents SDK: `set_trace_processors([MeterTracingProcessor(meter)])`.

Its run hooks tell neither of failures nor of the model, so this listens to its tracing,
also where that is switched off.
"""

from collections.abc import Hashable
from functools import cache, lru_cache, partial
from typing import Any, cast
from weakref import WeakSet

from agents import tracing
from agents.tracing.spans import NoOpSpan, SpanImpl

from runmeter.producers import Meter, ToolCall
from runmeter.producers.integrations.count_once import AnnouncedCall
from runmeter.producers.integrations.framework_calls import announce, count_methods
from runmeter.producers.integrations.framework_usage import UNNAMED, Served, proven_counts, served
from runmeter.producers.integrations.libraries import hook_on_import, when_imported
from runmeter.producers.integrations.openai_agents_hooks import before, listen
from runmeter.producers.integrations.options import Options
from runmeter.producers.integrations.process import process_options
from runmeter.producers.integrations.scopes import OpenScopes, Outer, Scope, below, finders
from runmeter.producers.integrations.shield import Failed, Unwinding, call_shielded, shielded
from runmeter.producers.readers import Reading, read

_CALLS = ("response", "generation", "transcription", "speech")
_FALLBACK = "openai-agents"

# Shared, so that of two processors the first counts.
_open: OpenScopes[Scope] = OpenScopes()
# Those whose span was given an error that it does not keep, as tracing is off.
_failed: WeakSet[Scope] = WeakSet()


class _Task(Scope):
    """One `Runner.run`. It is the run of its first agent; those handed off to are children."""

    # A tool did not start, and the model has not been asked again: it awaits approval.
    paused = False
    # A streamed run ends without raising, and only the span of its agent says that it failed.
    error: BaseException | None = None


class _Function(Scope):
    """A tool's span, which opens before the tool is approved."""

    call: ToolCall | None = None


class MeterTracingProcessor(tracing.TracingProcessor):
    """Makes a run of each `Runner.run`, and a child of each agent that it hands off to or calls.

    The options are those of `Meter.instrument`.
    """

    def __init__(
        self, meter: Meter, *, provider: str | None = None, refusals_are_free: bool = False
    ) -> None:
        self._meter = meter
        self.options = Options(meter, provider, refusals_are_free)
        self._client_options = self.options.for_any_provider()
        _hook_untraced()

    @shielded
    def on_span_start(self, span: tracing.Span[Any]) -> None:
        if _open.get(key := _key(span)):
            return
        data = span.span_data
        kind = data.type
        parent = _current() if key is span else _open.get(span.parent_id)
        if key is span and kind == "custom" and parent is None:
            # It only hides the trace that is around a run without tracing.
            return
        outer = call_shielded(below, parent)
        scope: Scope
        if kind == "function":
            scope = _Function(self._meter, outer, fallback=_FALLBACK)
        elif kind in _CALLS:
            scope = announce(self.options, lambda: outer, partial(_requested_model, data))
            _set_paused(parent, False)
            scope.admit()
        elif kind == "task":
            scope = _Task(self._meter, outer, fallback=_FALLBACK)
        else:
            scope = Scope(self._meter, outer, fallback=_FALLBACK)
        if kind == "agent":
            is_first = isinstance(parent, _Task) and parent.agent is None
            owner = parent if parent and is_first else scope
            owner.agent = data.name
            owner.run()
        scope.unwinding = Unwinding()
        if kind not in _CALLS:
            scope.client_options = self._client_options
        _open.add(key, scope)

    @shielded
    def on_span_end(self, span: tracing.Span[Any]) -> None:
        if not (scope := _open.pop(key := _key(span))):
            return
        # A span's error is only text, which may quote content.
        has_failed = scope in _failed if key is span else span.error
        error = scope.unwinding.error() or (Failed() if has_failed else None)
        if isinstance(scope, AnnouncedCall):
            scope.record(partial(_read, scope.provider, span.span_data))
        elif isinstance(scope, _Function):
            if scope.call:
                scope.call.end(error)
            elif error is None and span.span_data.output is None:
                _set_paused(scope, True)
        elif isinstance(scope, _Task):
            error = error or scope.error
            if scope.paused and error is None:
                scope.run().interrupt()
        elif span.span_data.type == "agent" and isinstance(scope.outer, _Task):
            scope.outer.error = error
        scope.end(error)

    @shielded
    def on_local_tool_start(self, span: tracing.Span[Any]) -> None:
        if isinstance(function := _current(), _Function) and not function.call:
            function.call = function.run().tool_call()

    def on_responses_request(self, model: Any) -> None:
        """The span names no model or address, and over a WebSocket no client's hook sees them."""
        if isinstance(call := _current(), AnnouncedCall):
            client = model._client
            asked = served(type(client).__name__, model.model, client.base_url)
            call.provider = self.options.provider or asked.provider
            call.model, call.amend = asked.model, asked.amend

    def on_untraced_error(self, span: tracing.Span[Any]) -> None:
        if scope := _open.get(span):
            _failed.add(scope)

    def on_trace_start(self, trace: tracing.Trace) -> None:
        pass

    def on_trace_end(self, trace: tracing.Trace) -> None:
        pass

    def force_flush(self) -> None:
        self._meter.flush()

    def shutdown(self) -> None:
        """The meter is the host's to close."""


def hook_framework() -> None:
    _hook_untraced()
    listen(SpanImpl, _unregistered)


@cache
def _hook_untraced() -> None:
    hook_on_import()
    when_imported("agents.tracing.spans", _hook_spans)
    when_imported(
        "agents.run_internal.tool_execution",
        lambda module: before(module, "_notify_local_tool_start", _any, "on_local_tool_start"),
    )
    when_imported("agents.models.openai_responses", _hook_responses)
    when_imported("agents.realtime.model", _hook_realtime)
    when_imported("agents.extensions.experimental.codex.thread", _hook_codex)


def _hook_spans(module: object) -> None:
    # The SDK swallows what a processor raises, so a call begins earlier, where it can be refused.
    before(SpanImpl, "start", _any, "on_span_start", _is_call)
    listen(NoOpSpan, _any)
    before(NoOpSpan, "set_error", _any, "on_untraced_error")


def _hook_responses(module: Any) -> None:
    for model in (module.OpenAIResponsesModel, module.OpenAIResponsesWSModel):
        before(model, "_fetch_response", _any, "on_responses_request")


def _hook_realtime(module: Any) -> None:
    """A realtime session has no spans, and a WebSocket of its own."""
    count_methods(
        module.RealtimeModel,
        ("connect",),
        lambda model: served("openai", None, None),
        find_options=_options,
    )


def _hook_codex(module: Any) -> None:
    """Codex is a program of its own. It tells neither who served it, nor at which tier."""
    count_methods(
        module.Thread,
        ("run", "run_streamed"),
        lambda thread: served("openai", thread._thread_options.model, None),
        find_options=_options,
    )


def _options() -> Options | None:
    return processor.options if (processor := _any()) else None


def _registered() -> MeterTracingProcessor | None:
    for processor in getattr(tracing.get_trace_provider(), "get_processors", tuple)():
        if isinstance(processor, MeterTracingProcessor):
            return processor
    return None


def _for_process() -> MeterTracingProcessor | None:
    return _processor_with(options) if (options := process_options()) else None


@lru_cache(maxsize=1)
def _processor_with(options: Options) -> MeterTracingProcessor:
    meter = cast(Meter, options.meter)
    return MeterTracingProcessor(meter, refusals_are_free=options.refusals_are_free)


def _any() -> MeterTracingProcessor | None:
    return _registered() or _for_process()


def _unregistered() -> MeterTracingProcessor | None:
    return None if _registered() else _for_process()


def _is_call(span: tracing.Span[Any]) -> bool:
    return span.span_data.type in _CALLS


def _key(span: tracing.Span[Any]) -> Hashable:
    """With tracing off, all spans have the same id."""
    # `isinstance` with an abstract class is slow, so the usual type comes first.
    return span.span_id if type(span) is SpanImpl or not isinstance(span, NoOpSpan) else span


def _set_paused(scope: Outer, paused: bool) -> None:
    while isinstance(scope, Scope) and not isinstance(scope, _Task):
        scope = scope.outer
    if isinstance(scope, _Task):
        scope.paused = paused


def _requested_model(data: Any) -> Served:
    if data.type == "response":
        return UNNAMED
    name: str | None = "openai"
    model = getattr(data, "model", None)
    config = getattr(data, "model_config", None) or {}
    if config.get("model_impl") and model and "/" in model:
        # LiteLLM and any-llm put the provider before the model.
        name, _, model = model.partition("/")
    elif config.get("model_impl") and not (model or "").startswith(("gpt-", "o1", "o3", "o4")):
        name = config.get("provider")
    settings = {**config, **(config.get("extra_args") or {}), **(config.get("extra_body") or {})}
    return served(name, model, config.get("base_url"), settings)


def _read(provider: str, data: Any) -> Reading:
    if response := getattr(data, "response", None):
        return read(provider, response)
    usage = getattr(data, "usage", None) or {}
    inputs = usage.get("input_tokens_details") or {}
    counts = proven_counts(
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        cache_read_tokens=inputs.get("cached_tokens"),
        cache_write_tokens=inputs.get("cache_write_tokens"),
        reasoning_tokens=(usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
    )
    reading = Reading(counts)
    if data.type == "response" and counts:
        # Without the response, nothing tells of its tier or of the hosted tools that it used.
        reading.units["response"] = None
    elif "cache_write_tokens" in counts and "claude" in str(data.model):
        # Nor does anything tell the cache's lifetime.
        reading.units["cache_lifetime"] = None
    return reading


def _current() -> Scope | None:
    span = tracing.get_current_span()
    return _open.get(_key(span)) if span else None


finders.append(lambda: [_current()])


# If this module was the first to import the framework, it was too early to be asked.
if process_options():
    hook_framework()
