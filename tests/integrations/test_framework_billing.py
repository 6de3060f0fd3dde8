"""What frameworks buy besides chat, and who bills it."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import agents
import openai
import pydantic_ai
import pytest
from agents.realtime.model import RealtimeModel
from langchain_core.caches import InMemoryCache
from langchain_core.documents import BaseDocumentCompressor
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest, ModelResponse, NativeToolCallPart, TextPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from websockets.asyncio.server import serve

from runmeter.producers.host import faults
from runmeter.producers.integrations import langchain_callbacks
from runmeter.producers.integrations.langchain import MeterCallbackHandler
from runmeter.producers.integrations.openai_agents import MeterTracingProcessor
from runmeter.producers.integrations.pydantic_ai import MeterCapability
from tests.integrations.stub import CLAUDE, GEMINI, GPT, MARKER, Reply, responses

EMBEDDER = "text-embedding-3-large"
UNREPORTED = (None, None)
USAGE = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}


@pytest.fixture
def config(meter):
    return {"callbacks": [MeterCallbackHandler(meter)]}


def openai_embeddings():
    return OpenAIEmbeddings(model=EMBEDDER, check_embedding_ctx_length=False)


def own_embeddings(**attributes):
    methods = {"embed_query": lambda self, _: [0.5], "embed_documents": lambda self, _: []}
    return type(MARKER, (Embeddings,), methods | attributes)()


@pytest.mark.parametrize("is_async", [False, True])
async def test_embeddings_in_a_chain_and_in_a_retriever(sent, config, is_async):
    embeddings = openai_embeddings()
    chain = RunnableLambda(embeddings.embed_query, embeddings.aembed_query)
    for step in (chain, InMemoryVectorStore(embeddings).as_retriever()):
        await step.ainvoke(MARKER, config) if is_async else step.invoke(MARKER, config)
    embeddings.embed_query(MARKER)
    assert sent.tree == [("langchain", "completed", 1, 0)] * 2
    assert {(call["provider"], call["model"]) for call in sent.calls} == {("openai", EMBEDDER)}
    assert sent.tokens == [(100, 0)] * 2


async def test_embeddings_and_rerankers_of_other_sdks_have_unknown_cost(sent, config):
    class OwnRerank(BaseDocumentCompressor):
        def compress_documents(self, documents, query, callbacks=None):
            return documents

    async def step(text):
        await own_embeddings(model="m").aembed_query(text)
        await OwnRerank().acompress_documents([text], text)

    await RunnableLambda(step).ainvoke(MARKER, config)
    assert [call["model"] for call in sent.calls] == ["m", "unknown"]
    assert sent.tokens == [UNREPORTED] * 2


def test_embeddings_that_nobody_bills_are_no_calls(sent, config):
    def step(text):
        DeterministicFakeEmbedding(size=1).embed_query(text)
        own_embeddings(runmeter_not_billed=True).embed_query(text)
        openai_embeddings().embed_documents([])

    RunnableLambda(step).invoke(MARKER, config)
    assert sent.calls == []


def test_a_plain_client_in_a_step_and_in_its_pool_keeps_its_own_provider(meter, sent):
    def ask(text):
        openai.OpenAI().responses.create(model=GPT, input=text)

    def step(text):
        ask(text)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(ask, text).result()

    handler = MeterCallbackHandler(meter, provider="groq")
    RunnableLambda(step).invoke(MARKER, {"callbacks": [handler]})
    assert sent.tree == [("langchain", "completed", 2, 0)]
    assert {call["provider"] for call in sent.calls} == {"openai"}


def test_a_cached_answer_that_is_replayed_as_a_stream_is_free(meter, config):
    model = ChatOpenAI(model=GPT, cache=InMemoryCache())
    model.invoke(MARKER)
    chain = RunnableLambda(lambda text: model.invoke(text))
    [handler] = config["callbacks"]
    start = handler.on_chat_model_start

    def start_and_stream(*args, run_id, **kwargs):
        start(*args, run_id=run_id, **kwargs)
        handler.on_stream_event({}, run_id=run_id)

    handler.on_chat_model_start = start_and_stream
    with meter.run("a") as run:
        chain.invoke(MARKER, config)
    assert (run.turn_usage.cost_status, run.turn_usage.cost_micro_usd) == ("known", 0)


@pytest.mark.parametrize("broken", ["requested_model", "_place_of_call", "read_result"])
def test_a_call_in_which_our_hook_fails_is_still_a_call(meter, config, monkeypatch, broken):
    monkeypatch.setattr(langchain_callbacks, broken, lambda *_: 1 / 0)
    monkeypatch.setattr(faults, "bug_count", 0)
    with meter.run("a") as run:
        langchain_model("acme", "m", {}).invoke(MARKER, config)
    assert (run.usage.cost_micro_usd, meter.stats().bugs) == (None, 1)
    faults.bug_count = 0


def langchain_model(provider, model, settings, **message):
    """A chat model of an SDK that has no hooks."""

    class Model(GenericFakeChatModel):
        _identifying_params = property(lambda _: settings)

        def _get_ls_params(self, **_):
            return {"ls_provider": provider, "ls_model_name": model}

    return Model(messages=iter([AIMessage(MARKER, usage_metadata=USAGE, **message)]))


def price_of(call):
    """What sets a call's price besides its model and tokens."""
    return call["provider"], call.get("service_tier"), *(call.get("units") or ())


@pytest.mark.parametrize(
    ("provider", "model", "settings", "expected"),
    [
        ("google_genai", GEMINI, {}, ("google", None)),
        ("google_genai", GEMINI, {"vertexai": True}, ("vertex", None)),
        ("google_vertexai", GEMINI, {}, ("vertex", None)),
        ("google_vertexai", "gemini-3-pro", {"location": "global"}, ("vertex", None)),
        ("google_vertexai", "gemini-3-pro", {"location": "us-east5"}, ("vertex", "regional")),
        ("anthropicvertex", CLAUDE, {}, ("vertex", None, "region")),
        ("amazon_bedrock", CLAUDE, {"region_name": "us-east-1"}, ("bedrock", None)),
        ("amazon_bedrock", CLAUDE, {"region_name": "eu-west-1"}, ("bedrock", "eu-west-1")),
        ("amazon_bedrock", CLAUDE, {}, ("bedrock", None, "region")),
        ("openai", GPT, {"base_url": "https://api.together.xyz/v1"}, ("together", None)),
        ("openai", "gpt-5.4", {"base_url": "https://eu.api.openai.com"}, ("openai", "regional")),
        ("groq", "m", {"service_tier": "flex"}, ("groq", None, "service_tier")),
    ],
)
def test_the_host_that_billed(sent, config, provider, model, settings, expected):
    langchain_model(provider, model, settings).invoke(MARKER, config)
    assert [price_of(call) for call in sent.calls] == [expected]


@pytest.mark.parametrize(
    ("said", "cost", "units"),
    [
        ({"cost": 0.002}, "0.002", None),
        (
            {"cost": 0.002, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.1}},
            "0.102",
            None,
        ),
        (
            {"cost": 0.002, "cost_details": {"upstream_inference_cost": 0.1}},
            None,
            {"upstream_cost": None},
        ),
        ({"grounding_metadata": {"web_search_queries": [MARKER]}}, None, {"server_tool": None}),
    ],
)
def test_stated_costs_and_hosted_tools_in_langchain(sent, config, said, cost, units):
    langchain_model("openrouter", "m", {}, response_metadata=said).invoke(MARKER, config)
    assert [(call.get("cost_usd"), call.get("units")) for call in sent.calls] == [(cost, units)]


@pytest.mark.parametrize(
    ("tool", "usd", "units"),
    [
        ("code_execution", None, {"server_tool": None}),
        ("web_fetch", None, None),
        ("x_search", "0.5", None),
    ],
)
async def test_stated_costs_and_hosted_tools_in_pydantic_ai(meter, sent, tool, usd, units):
    usage = RequestUsage(input_tokens=100, output_tokens=10, cost=usd and Decimal(usd))
    parts = [NativeToolCallPart(tool, {"query": MARKER}), TextPart(MARKER)]
    model = FunctionModel(lambda *_: ModelResponse(parts, usage=usage), model_name="m")
    await pydantic_ai.Agent(model, capabilities=[MeterCapability(meter)]).run(MARKER)
    assert [(call.get("cost_usd"), call.get("units")) for call in sent.calls] == [(usd, units)]


async def test_what_a_pydantic_ai_tool_buys(meter, sent, either_source):
    async def tool():
        await pydantic_ai.Embedder(f"openai:{EMBEDDER}").embed_query(MARKER)
        await model_request(f"openai-chat:{GPT}", [ModelRequest.user_text_prompt(MARKER)])

    await pydantic_ai.Agent("test", tools=[tool], capabilities=[MeterCapability(meter)]).run(MARKER)
    assert [call["model"] for call in sent.calls] == ["test", EMBEDDER, GPT, "test"]
    assert sent.tokens[1:3] == [(100, 0), (100, 10)]


@pytest.fixture
def processor(meter):
    agents.set_trace_processors([MeterTracingProcessor(meter)])
    yield
    agents.set_trace_processors([])


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        (f"vertex_ai/{GEMINI}", {}, ("vertex", None)),
        ("openai/m", {"base_url": "https://api.groq.com/openai/v1"}, ("groq", None)),
        (GPT, {"extra_args": {"web_search_options": {}}}, ("openai", None, "server_tool")),
    ],
)
def test_the_host_behind_an_agents_adapter(sent, processor, model, settings, expected):
    config = {"model_impl": "litellm", **settings}
    with (
        agents.trace(MARKER),
        agents.generation_span(model=model, model_config=config, usage=USAGE),
    ):
        pass
    assert [price_of(call) for call in sent.calls] == [expected]


async def test_an_agents_responses_over_a_websocket_have_their_host(sent, stub, processor):
    async def answer(socket):
        await socket.recv()
        for event in responses(Reply(), {"model": GPT, "stream": True}):
            await socket.send(json.dumps(event))

    async with serve(answer, "127.0.0.1", 0) as server:
        address = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        client = openai.AsyncAzureOpenAI(
            azure_endpoint=stub.url, api_key=MARKER, api_version="1", websocket_base_url=address
        )
        model = agents.OpenAIResponsesWSModel(GPT, client)
        await agents.Runner.run(agents.Agent("support", model=model), MARKER)
        await model.close()
    assert [(call["provider"], call["model"]) for call in sent.calls] == [("azure", GPT)]
    assert sent.tokens == [(100, 10)]


def test_an_agents_voice_and_realtime_are_calls(meter, sent, processor):
    class Socket(RealtimeModel):
        async def connect(self, options):
            pass

        add_listener = remove_listener = send_event = close = None

    with meter.run("a"), agents.trace(MARKER):
        with agents.transcription_span(model="whisper-1", input=MARKER):
            pass
        with agents.speech_span(model="tts-1", input=MARKER):
            pass
        asyncio.run(Socket().connect({"api_key": MARKER}))
    assert [call["model"] for call in sent.calls] == ["whisper-1", "tts-1", "unknown"]
    assert sent.tokens == [UNREPORTED] * 3
