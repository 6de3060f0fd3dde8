"""Pydantic AI: `Agent(..., capabilities=[MeterCapability(meter)])`."""

import copy
from collections.abc import AsyncGenerator, Coroutine, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial, wraps
from typing import Any, Self, cast

from pydantic_ai import Agent, AgentRunResult, DeferredToolRequests, RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, WrapRunHandler
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, SkipToolExecution
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model, StreamedResponse
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from runmeter.errors import BudgetExceeded
from runmeter.producers import Meter, Run
from runmeter.producers.api.admission import admit
from runmeter.producers.host.context import set_variable
from runmeter.producers.integrations.count_once import AnnouncedCall
from runmeter.producers.integrations.framework_calls import (
    Ending,
    ambient_options,
    announce,
    count_methods,
)
from runmeter.producers.integrations.framework_usage import Served
from runmeter.producers.integrations.libraries import hook_on_import, when_imported
from runmeter.producers.integrations.options import Options
from runmeter.producers.integrations.process import process_options
from runmeter.producers.integrations.pydantic_ai_batches import create_batch, owned_by
from runmeter.producers.integrations.pydantic_ai_usage import (
    read_embedding,
    read_response,
    requested_model,
)
from runmeter.producers.integrations.scopes import Scope, ToolScope, below, finders, run_of
from runmeter.producers.integrations.shield import call_shielded, shielded

_FALLBACK = "pydantic-ai"
_NOT_FAILURES = (ApprovalRequired, CallDeferred, SkipToolExecution)
# The models that no agent wraps: by module, the base class, its method, and a reader of its result.
_OTHER_MODELS = {
    "embeddings.base": ("EmbeddingModel", "embed", read_embedding),
    "images.base": ("ImageGenerationModel", "generate", None),
    "transcription.base": ("TranscriptionModel", "transcribe", None),
    "realtime.model": ("RealtimeModel", "connect", None),
}
_LOCAL_MODELS = ("test", "sentence-transformers")

_agent_scope: ContextVar[Scope | None] = ContextVar("runmeter_agent_scope", default=None)
finders.append(lambda: [_agent_scope.get()])


@dataclass
class MeterCapability(AbstractCapability[Any]):
    """Makes a run of each agent run, under the agent's name, and `current_run()` in its tools.

    The options are those of `Meter.instrument`.
    """

    meter: Meter
    _: KW_ONLY
    provider: str | None = None
    refusals_are_free: bool = False
    id: str | None = "runmeter"

    def __post_init__(self) -> None:
        self._options = Options(self.meter, self.provider, self.refusals_are_free)
        _hook_other_models()

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # Inside any capability that answers from a cache, or repeats a request.
        return CapabilityOrdering(position="innermost")

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        scope = self._begin_run(ctx)
        if scope is None or scope.own_run is None:
            return await handler()
        # This hook has a task to itself, so the variable needs no reset.
        set_variable(_agent_scope, scope)
        async with scope.own_run as run:
            result = await handler()
            if isinstance(result.output, DeferredToolRequests):
                run.interrupt()
        return result

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, args: Any, handler: Any, **_: Any
    ) -> Any:
        with Ending(self._begin_tool(), *_NOT_FAILURES):
            return await handler(args)

    def get_wrapper_model(self, model: Model) -> Model:
        return _metered(model, self._options)

    @shielded
    def _begin_run(self, ctx: RunContext[Any]) -> Scope:
        name = (ctx.agent and ctx.agent.name) or _FALLBACK
        scope = Scope(self.meter, below(None), fallback=_FALLBACK, agent=name)
        scope.host_run, scope.client_options = scope.run(), self._options.for_any_provider()
        return scope

    @shielded
    def _begin_tool(self) -> Scope:
        return ToolScope(self.meter, below(_agent_scope.get()), fallback=_FALLBACK)


class _MeteredModel(WrapperModel):
    def __init__(self, wrapped: Model, options: Options) -> None:
        super().__init__(wrapped)
        self._options = options

    async def __aenter__(self) -> Self:
        """The model is its owner's to open. Leaving it would close the host's HTTP client."""
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def request(self, *args: Any, **kwargs: Any) -> Coroutine[Any, Any, ModelResponse]:
        # `Model` puts three wrappers around an `async def`, and the wrapped model has them already.
        return self._request(args, kwargs)

    async def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelResponse:
        with Ending(call := self._announce(args, kwargs), *_NOT_FAILURES):
            response = await self.wrapped.request(*args, **kwargs)
            if call:
                _record(call, response, is_streamed=False)
            return response

    @asynccontextmanager
    async def request_stream(self, *args: Any, **kwargs: Any) -> AsyncGenerator[StreamedResponse]:
        with Ending(call := self._announce(args, kwargs), *_NOT_FAILURES):
            async with super().request_stream(*args, **kwargs) as stream:
                if call:
                    call_shielded(call.first_token)
                try:
                    yield stream
                finally:
                    if call:
                        _record_stream(call, stream)

    async def batch_encode(self, request: Any) -> Any:
        run = self._admit_to_batch()
        encoded = await self.wrapped.batch_encode(request)
        return (run and owned_by(run, encoded)) or encoded

    async def batch_create(self, requests: Sequence[Any]) -> Any:
        return await create_batch(self._options, self.wrapped, requests)

    @shielded
    def _admit_to_batch(self) -> Run | None:
        if run := run_of(below(_agent_scope.get())):
            admit(run.trace)
        return run

    @shielded
    def _announce(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> AnnouncedCall:
        model = self.wrapped
        asked = args[1] if len(args) > 1 else kwargs.get("model_settings")
        call = announce(
            self._options,
            lambda: below(_agent_scope.get()),
            lambda: requested_model(model, {**(model.settings or {}), **(asked or {})}),
        )
        call.admit()
        return call


def _metered(model: Model, options: Options) -> Model:
    return _each_metered(model, options) or _MeteredModel(model, options)


@shielded
def _each_metered(model: Model, options: Options) -> Model | None:
    """Each model that a `FallbackModel` tries is a call of its own."""
    if not isinstance(model, FallbackModel):
        return None
    view: FallbackModel = object.__new__(_view_type(type(model)))
    view.__dict__ = vars(model)
    view.models = [_metered(member, options) for member in model.models]
    if hasattr(model, "_predicates"):
        view._predicates = _never_for_refusals(model._predicates)
    return view


@cache
def _view_type(kind: type) -> type:
    """A view has its own members and rules. Any other state, as of a subclass, is the model's."""
    borrowed = {name: vars(_MeteredModel)[name] for name in ("__aenter__", "__aexit__")}
    return type(kind.__name__, (kind,), {"__slots__": ("models", "_predicates"), **borrowed})


def _never_for_refusals(predicates: Any) -> Any:
    """Each further model would be refused too, and the host would get a group of errors."""
    matches = predicates.matches

    async def unless_refused(failure: object, **kwargs: Any) -> bool:
        return not isinstance(failure, BudgetExceeded) and await matches(failure, **kwargs)

    predicates = copy.copy(predicates)
    predicates.matches = unless_refused
    return predicates


@shielded
def _record_stream(call: AnnouncedCall, stream: StreamedResponse) -> None:
    _record(call, stream.get(), is_streamed=True)


@shielded
def _record(call: AnnouncedCall, response: ModelResponse, *, is_streamed: bool) -> None:
    if response.state == "suspended" and not response.usage.input_tokens:
        # A poll of a background response. The last one has the usage.
        call.cover()
    call.record(partial(read_response, call.provider, response, is_streamed=is_streamed))


@cache
def hook_framework() -> None:
    _hook_other_models()
    iterate = Agent.iter

    @wraps(iterate)
    def with_capability(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        if capabilities := _with_ours(agent, kwargs.get("capabilities")):
            kwargs["capabilities"] = capabilities
        return iterate(agent, *args, **kwargs)

    Agent.iter = with_capability  # type: ignore[assignment,method-assign]


@shielded
def _with_ours(agent: Any, given: Any) -> list[Any] | None:
    """The capabilities of a run that `meter.instrument()` meters. None leaves the run as it is."""
    if (options := process_options()) is None:
        return None
    present = list(given or ())
    for each in (agent.root_capability, *(given or ())):
        if isinstance(each, AbstractCapability):
            each.apply(present.append)
    # A durable run is replayed, and must not gain a capability that its workers lack.
    modules = (type(each).__module__ for each in (agent.model, *present))
    if any(isinstance(each, MeterCapability) for each in present) or any(
        ".durable_exec." in module for module in modules
    ):
        return None
    meter = cast(Meter, options.meter)
    return [*(given or ()), MeterCapability(meter, refusals_are_free=options.refusals_are_free)]


@cache
def _hook_other_models() -> None:
    hook_on_import()
    for module, hooked in _OTHER_MODELS.items():
        when_imported(f"pydantic_ai.{module}", partial(_hook_model, *hooked))
    when_imported("pydantic_ai.direct", _hook_direct_requests)


def _hook_model(base: str, method: str, read: Any, module: object) -> None:
    count_methods(getattr(module, base), (method,), _billed, read)


def _billed(model: Any) -> Served | None:
    is_free = hasattr(model, "wrapped") or model.system in _LOCAL_MODELS
    return (
        None if is_free or getattr(model, "runmeter_not_billed", False) else requested_model(model)
    )


def _hook_direct_requests(direct: Any) -> None:
    prepare = direct._prepare_model

    @wraps(prepare)
    def prepare_metered(*args: Any, **kwargs: Any) -> Any:
        model = prepare(*args, **kwargs)
        options = call_shielded(ambient_options)
        return _metered(model, options) if options else model

    direct._prepare_model = prepare_metered


# If this module was the first to import the framework, it was too early to be asked.
if process_options():
    hook_framework()
