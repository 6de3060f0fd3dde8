"""The capability, with real agents."""

import asyncio
import weakref

import pytest
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models import infer_model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.test import TestModel

from runmeter import current_run
from runmeter.producers.host import faults
from runmeter.producers.integrations import pydantic_ai
from runmeter.producers.integrations.pydantic_ai import MeterCapability
from tests.integrations.stub import CLAUDE, GEMINI, GPT, MARKER, Reply

CHAT, ANTHROPIC = f"openai-chat:{GPT}", f"anthropic:{CLAUDE}"
MODELS = [CHAT, f"openai-responses:{GPT}", ANTHROPIC, f"google:{GEMINI}"]
REPORTED, UNREPORTED = (100, 10), (None, None)


def echo(city: str) -> str:
    return city


@pytest.fixture
def new_agent(meter):
    def new(model=CHAT, function=echo, name="support", requires_approval=False, **options):
        tool = Tool(function, name=MARKER, requires_approval=requires_approval)
        capabilities = [MeterCapability(meter)]
        return Agent(model, name=name, tools=[tool], capabilities=capabilities, **options)

    return new


@pytest.mark.parametrize("model", MODELS)
async def test_runs_and_streams(sent, stub, new_agent, either_source, model):
    stub.will(Reply(tool=MARKER))
    agent = new_agent(model)
    assert MARKER in (await agent.run(MARKER)).output
    async with agent.run_stream(MARKER) as result:
        assert MARKER in await result.get_output()
    assert sent.tree == [("support", "completed", 1, 0), ("support", "completed", 2, 1)]
    assert sent.tokens == [REPORTED] * 3
    assert {call["provider"] for call in sent.calls} == {model.partition(":")[0].split("-")[0]}
    assert current_run() is None


def test_an_agent_in_a_tool_is_a_child(meter, sent, stub, new_agent):
    async def delegate(city: str) -> str:
        current_run().verified(True)
        return (await new_agent(name="research").run(city)).output

    stub.will(Reply(tool=MARKER))
    with meter.run("host"):
        asyncio.run(new_agent(function=delegate).run(MARKER))
    assert sent.tree == [
        ("host", "completed", 0, 0),
        ("host/support", "completed", 2, 1),
        ("host/support/research", "completed", 1, 0),
    ]
    assert [run.end["verification_status"] for run in sent.runs].count("passed") == 1


async def test_a_defaulted_zero_is_not_usage(sent, stub, new_agent, either_source):
    stub.will(Reply(None))
    assert (await new_agent().run(MARKER)).usage.input_tokens == 0
    assert sent.tokens == [UNREPORTED]


async def test_cache_tokens(meter, sent, stub, new_agent, either_source):
    usage = {"cache_read_input_tokens": 128_955, "cache_creation_input_tokens": 1253}
    stub.will(Reply((5, 100), usage=usage))
    await new_agent(ANTHROPIC).run(MARKER)
    assert sent.tokens == [(130_213, 100)]
    assert [(c["cache_read_tokens"], c["cache_write_tokens"]) for c in sent.calls] == [
        (128_955, 1253)
    ]


@pytest.mark.parametrize("model", [CHAT, ANTHROPIC, MODELS[3]])
async def test_an_abandoned_stream(sent, stub, new_agent, either_source, model):
    stub.will(Reply(stall_after=4))
    async with new_agent(model).run_stream(MARKER) as result:
        async for _ in result.stream_text(debounce_by=None):
            break
    assert sent.tokens == [UNREPORTED]


async def test_each_model_of_a_fallback_is_a_call(sent, stub, new_agent, either_source):
    stub.will(Reply(status=400))
    await new_agent(FallbackModel(CHAT, ANTHROPIC)).run(MARKER)
    assert [call["provider"] for call in sent.calls] == ["openai", "anthropic"]
    assert sent.tokens == [UNREPORTED, REPORTED]


@pytest.mark.parametrize("in_fallback", [False, True])
async def test_the_models_connections_stay_open(sent, stub, new_agent, in_fallback):
    model = infer_model(CHAT)
    await new_agent(FallbackModel(model, ANTHROPIC) if in_fallback else model).run(MARKER)
    assert not model.client.is_closed()
    assert sent.tokens == [REPORTED]


async def test_failures(sent, stub, new_agent):
    def fail(city: str) -> str:
        raise PermissionError(MARKER)

    stub.will(Reply(status=429), Reply(status=400), Reply(tool=MARKER))
    with pytest.raises(ModelHTTPError):
        await new_agent().run(MARKER)
    with pytest.raises(PermissionError):
        await new_agent(function=fail).run(MARKER)
    assert sent.tree == [("support", "failed", 1, 1), ("support", "failed", 2, 0)]
    assert "tool_failed" in sent.steps


async def test_waiting_for_approval_is_an_interrupt(sent, stub, new_agent):
    stub.will(Reply(tool=MARKER))
    await new_agent(requires_approval=True, output_type=[str, DeferredToolRequests]).run(MARKER)
    assert sent.tree == [("support", "interrupted", 1, 0)]


async def test_the_capability_twice_counts_once(meter, sent, new_agent):
    await new_agent(TestModel()).run(MARKER, capabilities=[MeterCapability(meter)])
    assert sent.tree == [("support", "completed", 2, 1)]


@pytest.mark.parametrize("broken", ["below", "read_response", "requested_model"])
async def test_a_bug_of_ours_does_not_reach_the_agent(new_agent, monkeypatch, broken):
    monkeypatch.setattr(faults, "bug_count", 0)
    monkeypatch.setattr(pydantic_ai, broken, None)
    assert (await new_agent(TestModel(custom_output_text="ok")).run(MARKER)).output == "ok"
    assert faults.bug_count > 0


async def test_a_subclass_of_the_fallback_keeps_its_state(sent, stub, new_agent, either_source):
    class RoundRobin(FallbackModel):
        turn = 0

        async def request(self, *args, **kwargs):
            self.turn += 1
            return await self.models[self.turn % 2].request(*args, **kwargs)

    agent = new_agent(RoundRobin(CHAT, ANTHROPIC))
    for _ in range(3):
        await agent.run(MARKER)
    assert [call["model"] for call in sent.calls] == [CLAUDE, GPT, CLAUDE]


async def test_a_finished_run_is_freed_without_the_collector(stub, new_agent, without_collector):
    runs = []

    async def note(city: str) -> str:
        runs.append(weakref.ref(current_run()))
        return city

    stub.will(Reply(tool=MARKER))
    await new_agent(function=note).run(MARKER)
    await asyncio.sleep(0)
    assert [run() for run in runs] == [None]
