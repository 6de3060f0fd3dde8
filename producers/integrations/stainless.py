"""The OpenAI and Anthropic clients, which one generator wrote.

Each request is marked as the client builds it, and counted as it is sent.
So clients that share an HTTP client keep their own options, and every retry is seen.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from runmeter.producers.host.values import UNKNOWN
from runmeter.producers.integrations import transport
from runmeter.producers.integrations.attempts import RoutedRequest, counted_if_it_fails
from runmeter.producers.integrations.count_once import cover_observers, note_free_request
from runmeter.producers.integrations.openai_sockets import hook_sockets
from runmeter.producers.integrations.options import Options
from runmeter.producers.integrations.patching import (
    OPTIONS,
    Hook,
    as_async_operation,
    as_operation,
    hook_methods,
)
from runmeter.producers.integrations.routes import anthropic, openai
from runmeter.producers.integrations.routes.gateways import target_in
from runmeter.producers.integrations.routes.replies import Request
from runmeter.producers.integrations.routes.table import UNLISTED, Route, RouteTable, UnreadReply
from runmeter.producers.integrations.shield import shielded
from runmeter.producers.integrations.stream_usage import ask_for_usage
from runmeter.producers.readers.fields import model_name
from runmeter.producers.readers.providers import (
    has_regional_surcharge,
    named_aws_region,
    provider_at,
    provider_named,
)

# By the name of the SDK's package.
_ROUTES: dict[str, RouteTable] = {"openai": openai.ROUTES, "anthropic": anthropic.ROUTES}
_MARK = "runmeter"
# Pydantic AI hands these requests to the Claude Agent SDK, whose hook counts them.
_CLAUDE_CODE_ADDRESS = "claude-agent.invalid"
_ask_for_usage = shielded(ask_for_usage)


def instrument(client: Any, options: Options) -> None:
    hooks: dict[str, Hook] = {
        "request": as_async_operation if hasattr(client, "__aenter__") else as_operation,
        "_build_request": _build_request,
        "copy": _copy,
        "with_options": _copy,
    }
    hook_methods(type(client), hooks)
    if _sdk_class(client.__class__)[0] == "openai":
        hook_sockets(_provider)
    setattr(client, OPTIONS, options)


def hook_every_client(base_module: Any) -> None:
    hook_methods(base_module.BaseClient, {"_build_request": _build_request})
    hook_methods(base_module.SyncAPIClient, {"request": as_operation})
    hook_methods(base_module.AsyncAPIClient, {"request": as_async_operation})
    if base_module.__name__.startswith("openai."):
        hook_sockets(_provider)


def _copy(options: Options, client: Any, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    copied = method(*args, **kwargs)
    if OPTIONS in vars(client):
        shielded(instrument)(copied, options)
    return copied


def _build_request(
    options: Options, client: Any, method: Any, /, asked: Any, *args: Any, **kwargs: Any
) -> Any:
    is_stream = type(body := asked.json_data) is dict and "stream" in body
    hides_usage = is_stream and _ask_for_usage(client, asked)
    request = method(asked, *args, **kwargs)
    _mark(options, client, asked, request, bool(hides_usage))
    return request


@counted_if_it_fails
def _mark(options: Options, client: Any, asked: Any, request: Any, hides_usage: bool) -> None:
    url = request.url
    path, address = url.path, url.netloc.decode()
    if address == _CLAUDE_CODE_ADDRESS:
        cover_observers()
        return
    route, path_values = _find_route(client.__class__, request.method, path)
    if route.is_free:
        note_free_request()
        if not route.is_watched:
            return
    is_plain = type(asked.json_data) is dict and not (asked.extra_json or asked.files)
    body = asked.json_data.copy() if is_plain else _whole_body(asked)
    aws_region = vars(client).get("aws_region")
    if (client._custom_headers or asked.headers) and (
        target := target_in({**client._custom_headers, **(asked.headers or {})})
    ):
        address, aws_region = target, named_aws_region(target) or aws_region
    model = body.get("model") or path_values.get("model") or route.model_in(body)
    # Azure serves the deployment in the path. Only the body may tell that it is a router.
    deployment = path.partition("/openai/deployments/")[2].partition("/")[0]
    model_in_body = None
    if deployment and model not in (deployment, "model-router"):
        model, model_in_body = deployment, model_name(body.get("model"))
    described = Request(
        _provider(options, client, address, path),
        model,
        url,
        path_values,
        body,
        is_stream=body.get("stream") is True,
        hides_usage=hides_usage,
        is_regional=has_regional_surcharge(address + path, model),
        aws_region=aws_region,
        model_in_body=model_in_body,
    )
    if route.is_free and route.reader and not route.reader.wants(described):
        return
    if hides_usage or (route.reader and route.reader.reads_lines):
        # A compressed body is read only at its end, when the host has already seen it.
        request.headers["accept-encoding"] = "identity"
    request.extensions[_MARK] = RoutedRequest(options, route, described)
    # OpenAI's SDK retries otherwise once its HTTP client's `send` has been replaced.
    if not transport.watch_method(client.__class__, "_send_request", _marked):
        transport.watch(client._client, _MARK, _marked)


def _whole_body(asked: Any) -> dict[str, Any]:
    body: dict[str, Any] = {}
    for part in (asked.json_data, asked.extra_json):
        if isinstance(part, Mapping):
            body.update(part)
    body.update(asked.files or ())
    return body


def _marked(request: Any) -> RoutedRequest | None:
    """The mark is taken off, as a subclass and its base may both be watched."""
    routed: RoutedRequest | None = request.extensions.pop(_MARK, None)
    return routed


@lru_cache(maxsize=256)
def _find_route(kind: type, method: str, path: str) -> tuple[Route, Mapping[str, str]]:
    """With `client.post`, one SDK can also call the other's API."""
    own = _ROUTES[_sdk_class(kind)[0]].find(method, path)
    if own[0] is not UNLISTED:
        return own
    found = (table.find(method, path) for table in _ROUTES.values())
    calls = (each for each in found if not each[0].is_free and each[0].reader is not UnreadReply)
    return next(calls, own)


@lru_cache(maxsize=64)
def _sdk_class(kind: type) -> tuple[str, str]:
    """The package and name of the SDK's own class, of which the host's may be a subclass."""
    named = ((base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__)
    return next(each for each in named if each[0] in _ROUTES)


def _provider(options: Options, client: Any, address: str, path: str = "") -> str:
    provider = options.provider or provider_at(address + path) or _presumed(options, client)
    # The Decisions API serves the chat models' names at rates of its own.
    is_decision = provider == "openai" and path.endswith("/decisions")
    return "openai-decisions" if is_decision else provider


def _presumed(options: Options, client: Any) -> str:
    if (presumed := options.presumed_provider) and presumed != UNKNOWN and presumed not in _ROUTES:
        return presumed
    # As with OpenAI(provider=bedrock(...)).
    if chosen := vars(client).get("_provider_runtime"):
        return provider_named(chosen.name)
    # The SDK's class says it: AzureOpenAI, AnthropicBedrock, or plain OpenAI.
    return provider_named(_sdk_class(client.__class__)[1])
