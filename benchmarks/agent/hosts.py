"""Each SDK and framework, set up to make one model call: metered, or not if `meter` is None.

Imports are inside the functions, so that a process holds only the integration that it measures.
"""

from collections.abc import Callable

from benchmarks.agent.provider_stub import INPUT_TOKENS, OUTPUT_TOKENS
from benchmarks.spans import GEN_AI
from runmeter import Meter

Ask = Callable[[], object]

_KEY = "unused"
_MODEL = "gpt-4o-mini"


def openai(meter: Meter | None, url: str) -> Ask:
    from openai import OpenAI

    client = OpenAI(base_url=url, api_key=_KEY)
    create = (meter.instrument(client) if meter else client).chat.completions.create
    return lambda: create(model=_MODEL, messages=[{"role": "user", "content": "Hi"}])


def openai_stream(meter: Meter | None, url: str) -> Ask:
    from openai import OpenAI

    client = OpenAI(base_url=url, api_key=_KEY)
    create = (meter.instrument(client) if meter else client).chat.completions.create
    return lambda: list(
        create(
            model=_MODEL,
            messages=[{"role": "user", "content": "Hi"}],
            stream=True,
            stream_options={"include_usage": True},
        )
    )


def anthropic(meter: Meter | None, url: str) -> Ask:
    from anthropic import Anthropic

    client = Anthropic(base_url=url, api_key=_KEY)
    create = (meter.instrument(client) if meter else client).messages.create
    return lambda: create(
        model="claude-haiku-4-5", max_tokens=100, messages=[{"role": "user", "content": "Hi"}]
    )


def google(meter: Meter | None, url: str) -> Ask:
    from google.genai import Client

    client = Client(vertexai=False, api_key=_KEY, http_options={"base_url": url})
    client = meter.instrument(client) if meter else client
    return lambda: client.models.generate_content(model="gemini-2.5-flash", contents="Hi")


def langchain(meter: Meter | None, url: str) -> Ask:
    from langchain_openai import ChatOpenAI

    from runmeter.producers.integrations.langchain import MeterCallbackHandler

    model = ChatOpenAI(model=_MODEL, base_url=url, api_key=lambda: _KEY, use_responses_api=False)
    handlers = [MeterCallbackHandler(meter)] if meter else []
    return lambda: model.invoke("Hi", config={"callbacks": [*handlers]})


def openai_agents(meter: Meter | None, url: str) -> Ask:
    from agents import Agent, OpenAIChatCompletionsModel, Runner, set_trace_processors
    from openai import AsyncOpenAI

    from runmeter.producers.integrations.openai_agents import MeterTracingProcessor

    client = AsyncOpenAI(base_url=url, api_key=_KEY)
    agent = Agent(name="triage", model=OpenAIChatCompletionsModel(_MODEL, client))
    processors = [MeterTracingProcessor(meter)] if meter else []

    def ask() -> object:
        # They are global, and the two kinds of call take turns.
        set_trace_processors([*processors])
        return Runner.run_sync(agent, "Hi")

    return ask


def pydantic_ai(meter: Meter | None, url: str) -> Ask:
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from runmeter.producers.integrations.pydantic_ai import MeterCapability

    model = OpenAIChatModel(_MODEL, provider=OpenAIProvider(base_url=url, api_key=_KEY))
    agent = Agent(model, name="triage", capabilities=[MeterCapability(meter)] if meter else [])
    return lambda: agent.run_sync("Hi")


def opentelemetry(meter: Meter | None, url: str) -> Ask:
    from opentelemetry.sdk.trace import TracerProvider

    from runmeter.producers.integrations.opentelemetry import MeterSpanProcessor

    provider = TracerProvider()
    if meter:
        provider.add_span_processor(MeterSpanProcessor(meter))
    tracer = provider.get_tracer("benchmark")
    request = {GEN_AI.kind: "chat", GEN_AI.provider: "openai", GEN_AI.model: _MODEL}
    usage = {GEN_AI.input_tokens: INPUT_TOKENS, GEN_AI.output_tokens: OUTPUT_TOKENS}

    def ask() -> None:
        with tracer.start_as_current_span("chat", attributes=request) as span:
            span.set_attributes(usage)

    return ask


HOSTS = {
    "OpenAI": openai,
    f"OpenAI, a stream of {OUTPUT_TOKENS} words": openai_stream,
    "Anthropic": anthropic,
    "Google GenAI": google,
    "LangChain": langchain,
    "OpenAI Agents SDK": openai_agents,
    "Pydantic AI": pydantic_ai,
    "OpenTelemetry, one span": opentelemetry,
}
