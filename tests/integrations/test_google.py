"""meter.instrument on the Google GenAI client."""

import asyncio
import gc
from contextvars import copy_context
from itertools import islice

import httpx
import pytest
from google import genai
from google.genai import errors

from tests.integrations.stub import GEMINI, MARKER, Reply

ASK = {"model": GEMINI, "contents": MARKER}
RETRYING = {"retry_options": {"attempts": 2, "initial_delay": 0.001, "jitter": 0.001}}
REPORTED, UNREPORTED = (100, 10), (None, None)


@pytest.fixture
def client(meter):
    return meter.instrument(meter.instrument(genai.Client()))


def test_calls_and_streams(meter, sent, client):
    plain = genai.Client()
    with meter.run("host") as run:
        answers = [each.models.generate_content(**ASK) for each in (client, plain)]
        assert answers[0].candidates == answers[1].candidates
        assert [chunk.text for chunk in client.models.generate_content_stream(**ASK)] == [
            MARKER
        ] * 6
        client.chats.create(model=GEMINI).send_message(MARKER)
        client.interactions.create(model=GEMINI, input=MARKER)
        client.models.count_tokens(**ASK)
        client.models.list()
    assert sent.tokens == [REPORTED] * 4
    assert run.usage.cost_micro_usd == 4 * 55


@pytest.mark.parametrize("with_httpx", [False, True])
async def test_async_calls_streams_and_retries(meter, sent, stub, with_httpx):
    transport = {"httpx_async_client": httpx.AsyncClient()} if with_httpx else {}
    whole = genai.Client(http_options={**RETRYING, **transport})
    stub.will(Reply(status=503))
    async with meter.instrument(whole.aio) as client:
        await client.models.generate_content(**ASK)
        assert len([c async for c in await client.models.generate_content_stream(**ASK)]) == 6
    assert sent.tokens == [UNREPORTED, REPORTED, REPORTED]
    assert sent.tree == [("google", "completed", 1, 0), ("google", "completed", 2, 0)]


async def test_the_silent_resend_after_a_lost_connection(sent, stub, client, monkeypatch):
    monkeypatch.setattr("random.randint", lambda *_: -1)
    stub.will(Reply(hang_up=True))
    async with client.aio:
        await client.aio.models.generate_content(**ASK)
    assert sent.tokens == [UNREPORTED, REPORTED]


def test_a_refusal_raises_as_ever_and_can_be_free(meter, sent, stub):
    stub.will(Reply(status=400))
    client = meter.instrument(genai.Client(), refusals_are_free=True)
    with pytest.raises(errors.ClientError, match=MARKER):
        client.models.generate_content(**ASK)
    assert sent.tokens == [(0, 0)]
    assert sent.tree == [("google", "failed", 1, 0)]


def test_each_request_of_automatic_function_calling(meter, sent, stub, client):
    def zq_planted_marker(city: str) -> str:
        return city

    stub.will(Reply((7, 3), tool=MARKER))
    with meter.run("host"):
        chat = client.chats.create(model=GEMINI, config={"tools": [zq_planted_marker]})
        chat.send_message(MARKER)
    assert sent.tokens == [(7, 3), REPORTED]


def test_automatic_function_calling_inside_the_hosts_own_block(meter, sent, stub, client):
    def zq_planted_marker(city: str) -> str:
        return city

    stub.will(Reply((7, 3), tool=MARKER))
    chat = client.chats.create(model=GEMINI, config={"tools": [zq_planted_marker]})
    with meter.run("host") as run, run.model_call("google", GEMINI) as call:
        call.record(chat.send_message(MARKER))
    assert sent.tokens == [(7, 3), REPORTED]


async def test_a_tier_that_only_a_header_names(meter, sent, stub, client):
    stub.will(*[Reply(headers={"X-Gemini-Service-Tier": "flex"})] * 6)
    plain = genai.Client()
    with meter.run("host") as run:
        client.models.generate_content(**ASK)
        list(client.models.generate_content_stream(**ASK))
        async with client.aio:
            await client.aio.models.generate_content(**ASK)
            assert [chunk async for chunk in await client.aio.models.generate_content_stream(**ASK)]
        with run.model_call("google", GEMINI) as call:
            call.record(plain.models.generate_content(**ASK))
        with run.model_call("google", GEMINI) as call:
            list(call.stream(plain.models.generate_content_stream(**ASK)))
    assert [call.get("service_tier") for call in sent.calls] == ["flex"] * 6


def test_a_running_total_is_not_usage(sent, stub, client, without_collector):
    stub.will(Reply(), Reply(cut_after=3))
    list(islice(client.models.generate_content_stream(**ASK), 3))
    with pytest.raises(Exception, match="peer closed connection"):
        list(client.models.generate_content_stream(**ASK))
    assert sent.tokens == [UNREPORTED] * 2
    assert [call["stop_reason"] for call in sent.calls] == ["cancelled", "error"]


async def test_a_cancelled_stream(sent, stub, client):
    stub.will(Reply(stall_after=3))
    async with client.aio:
        stream = await client.aio.models.generate_content_stream(**ASK)
        for _ in range(3):
            await anext(stream)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.01)
    assert sent.tokens == [UNREPORTED]
    assert sent.tree == [("google", "cancelled", 1, 0)]


async def test_a_collected_request_leaves_the_hosts_context_alone(meter, sent):
    """Python 3.11 crashes if the collector changes a context that the host is changing."""

    class Pause:
        def __await__(self):
            yield

    transport = httpx.MockTransport(lambda _: Pause())
    whole = genai.Client(
        http_options={"httpx_async_client": httpx.AsyncClient(transport=transport)}
    )
    cycle = [meter.instrument(whole).aio.models.generate_content(**ASK)]
    cycle.append(cycle)
    copy_context().run(cycle[0].send, None)  # as its task would
    before = dict(copy_context())
    del cycle
    gc.collect()
    assert dict(copy_context()) == before
    assert sent.tokens == [UNREPORTED]
