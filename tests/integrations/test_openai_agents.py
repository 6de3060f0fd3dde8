"""The tracing processor, with the real runner."""

import asyncio

import agents
import openai
import pytest
from agents import Agent, RunConfig, Runner, function_tool

from runmeter.producers.integrations import openai_agents
from runmeter.producers.integrations.openai_agents import MeterTracingProcessor
from tests.integrations.stub import GPT, MARKER, Reply

REPORTED, UNREPORTED = (100, 10), (None, None)


@pytest.fixture(autouse=True)
def processor(meter):
    before = len(openai_agents._open)
    # This replaces the SDK's own exporter.
    agents.set_trace_processors([MeterTracingProcessor(meter)])
    yield
    agents.set_trace_processors([])
    assert len(openai_agents._open) == before


def echo(city: str) -> str:
    return city


def new_agent(name="support", kind=agents.OpenAIResponsesModel, **options):
    options.setdefault("tools", [function_tool(echo, name_override=MARKER)])
    settings = agents.ModelSettings(include_usage=True)
    return Agent(name, model=kind(GPT, openai.AsyncOpenAI()), model_settings=settings, **options)


@pytest.mark.parametrize("kind", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
async def test_runs_streams_and_defaulted_zeros(sent, stub, either_source, kind):
    stub.will(Reply(tool=MARKER), Reply(), Reply(tool=MARKER), Reply(None))
    assert (await Runner.run(new_agent(kind=kind), MARKER)).final_output == MARKER
    assert [
        event async for event in Runner.run_streamed(new_agent(kind=kind), MARKER).stream_events()
    ]
    assert sent.tree == [("support", "completed", 2, 1)] * 2
    assert sent.tokens == [REPORTED] * 3 + [UNREPORTED]
    assert {call["response_model"] for call in sent.calls if call["model"] != GPT} <= {GPT}


async def test_the_model_and_tier_are_known_without_sensitive_data(sent, stub):
    stub.will(Reply(extra={"service_tier": "flex"}))
    await Runner.run(new_agent(), MARKER, run_config=RunConfig(trace_include_sensitive_data=False))
    assert [(call["model"], call["service_tier"]) for call in sent.calls] == [(GPT, "flex")]


async def test_handoffs_and_agents_as_tools_are_children(meter, sent, stub):
    research = new_agent("research").as_tool(MARKER, MARKER)
    support = new_agent(tools=[research], handoffs=[new_agent("billing")])
    stub.will(
        Reply(tool=MARKER, arguments={"input": MARKER}),
        Reply(),
        Reply(tool="transfer_to_billing", arguments={}),
    )
    with meter.run("host"):
        await Runner.run(support, MARKER)
    assert sent.tree == [
        ("host", "completed", 0, 0),
        ("host/support", "completed", 2, 1),
        ("host/support/billing", "completed", 1, 0),
        ("host/support/research", "completed", 1, 0),
    ]


async def test_a_tool_that_fails_and_a_run_that_does(sent, stub):
    def fail(city: str) -> str:
        raise PermissionError(MARKER)

    stub.will(Reply(tool=MARKER), Reply(status=429), Reply(status=400))
    with pytest.raises(openai.BadRequestError):
        await Runner.run(new_agent(tools=[function_tool(fail, name_override=MARKER)]), MARKER)
    assert sent.tree == [("support", "failed", 3, 1)]
    assert sent.runs[0].end["error_type"] == "BadRequestError"
    assert "tool_failed" in sent.steps


@pytest.mark.parametrize("streamed", [False, True])
async def test_too_many_turns_fail_the_run(sent, stub, streamed):
    stub.will(Reply(tool=MARKER))
    with pytest.raises(agents.MaxTurnsExceeded):
        if streamed:
            async for _ in Runner.run_streamed(new_agent(), MARKER, max_turns=1).stream_events():
                pass
        else:
            await Runner.run(new_agent(), MARKER, max_turns=1)
    assert sent.tree == [("support", "failed", 1, 1)]


@pytest.mark.parametrize("sensitive", [False, True])
async def test_waiting_for_approval_is_an_interrupt(sent, stub, sensitive):
    stub.will(Reply(tool=MARKER))
    config = RunConfig(trace_include_sensitive_data=sensitive)
    agent = new_agent(tools=[function_tool(echo, name_override=MARKER, needs_approval=True)])
    result = await Runner.run(agent, MARKER, run_config=config)
    assert sent.tree == [("support", "interrupted", 1, 0)]
    state = result.to_state()
    state.approve(result.interruptions[0])
    await Runner.run(agent, state, run_config=config)
    assert sent.tree == [("support", "completed", 1, 1), ("support", "interrupted", 1, 0)]


async def test_a_cancelled_stream(sent, stub, either_source):
    stub.will(Reply(stall_after=3))
    result = Runner.run_streamed(new_agent(), MARKER)
    async for event in result.stream_events():
        if event.type == "raw_response_event":
            result.cancel()
    await asyncio.wait([result.run_loop_task])
    assert sent.tokens == [UNREPORTED]
    assert sent.tree == [("support", "cancelled", 1, 0)]


async def test_without_task_spans_each_agent_is_still_a_run(sent):
    config = RunConfig(tracing={"include_task_and_turn_spans": False})
    await Runner.run(new_agent(), MARKER, run_config=config)
    assert sent.tree == [("support", "completed", 1, 0)]


@pytest.mark.parametrize("is_off_for_all", [False, True])
async def test_a_run_without_tracing_is_metered_all_the_same(sent, stub, is_off_for_all):
    stub.will(Reply(tool=MARKER), Reply(), Reply(tool=MARKER), Reply(), Reply(status=400))
    config = RunConfig(tracing_disabled=not is_off_for_all)
    agents.set_tracing_disabled(is_off_for_all)
    try:
        await Runner.run(new_agent(), MARKER, run_config=config)
        async for _ in Runner.run_streamed(new_agent(), MARKER, run_config=config).stream_events():
            pass
        with pytest.raises(openai.BadRequestError):
            failing = Runner.run_streamed(new_agent(), MARKER, run_config=config)
            [event async for event in failing.stream_events()]
    finally:
        agents.set_tracing_disabled(False)
    assert sent.tree == [*[("support", "completed", 2, 1)] * 2, ("support", "failed", 1, 0)]
    assert sent.tokens == [REPORTED] * 4 + [UNREPORTED]


async def test_a_turn_of_codex_is_a_call_of_unknown_cost(meter, sent, tmp_path):
    from agents.extensions.experimental.codex import Codex, CodexOptions, ThreadOptions

    program = tmp_path / "codex"
    program.write_text("""#!/bin/sh\ncat >/dev/null\necho '{"type":"turn.completed"}'\n""")
    program.chmod(0o700)
    meter.instrument()
    codex = Codex(CodexOptions(codex_path_override=str(program)))
    thread = codex.start_thread(ThreadOptions(model="gpt-5"))
    with meter.run("host") as run:
        await thread.run(MARKER)
        assert [event async for event in (await thread.run_streamed(MARKER)).events]
    assert [call["model"] for call in sent.calls] == ["gpt-5"] * 2
    assert run.usage.cost_status == "unknown_usage"
