"""The Claude Agent SDK, with a program of ours in the place of Claude Code."""

import asyncio
import inspect
import random
import re

import claude_agent_sdk as sdk
import pytest

from runmeter import BudgetExceeded, InvalidSettings, Limit, Usage
from runmeter.producers.integrations.patching import OPTIONS
from runmeter.producers.readers.claude_agent import Conversation
from tests.integrations.claude_code import HAIKU, SONNET, cli, result, said, totals  # noqa: F401
from tests.integrations.clouds import meter_with_catalog  # noqa: F401
from tests.integrations.stub import MARKER

TOKENS, UNKNOWN, COST = (10_000, 1_000), (None, None), 45_000
TURN = [said(1, 10_000), result(TOKENS)]
SECOND_TURN = [said(2, 20_000), result((20_000, 2_000), {SONNET: totals(30_000, 3_000)})]


@pytest.fixture(autouse=True)
def uninstrumented(cli):  # noqa: F811
    yield
    vars(sdk).pop(OPTIONS, None)


@pytest.fixture
def will(cli):  # noqa: F811
    return cli


async def ask(prompt=MARKER, **options):
    return [
        each async for each in sdk.query(prompt=prompt, options=sdk.ClaudeAgentOptions(**options))
    ]


async def converse(client):
    await client.query(MARKER)
    return [each async for each in client.receive_response()]


@pytest.fixture
def cost_of(meter, will):
    async def cost_of(*messages, **options):
        will(messages)
        meter.instrument()
        with meter.run("host") as run:
            await ask(**options)
        return run.usage.cost_micro_usd

    return cost_of


async def test_a_query_gives_the_same_messages_and_a_call_for_each_request(meter, sent, will):
    cached = {"cache_read_input_tokens": 4_000}
    by_model = {
        SONNET: totals(10_000, 1_000, cacheReadInputTokens=4_000),
        HAIKU: totals(1_000, 100),
    }
    will([said(1, 4_000), said(1, 4_000), said(2, 6_000, **cached), result(TOKENS, by_model)])
    plain = await ask()
    meter.instrument(sdk)
    with meter.run("host") as run:
        assert await ask() == plain
    assert [call["model"] for call in sent.calls] == [SONNET, SONNET, HAIKU]
    assert sent.tokens == [(4_000, 1), (10_000, 999), (1_000, 100)]
    assert run.usage.cost_micro_usd == COST + 1_200 + 1_500


@pytest.mark.parametrize("when", ["before", "after", "whole process"])
async def test_running_totals_go_to_the_run_of_each_prompt(meter, sent, will, when):
    will(TURN, SECOND_TURN)
    client = sdk.ClaudeSDKClient()
    if when == "before":
        meter.instrument(client)
    async with client:
        meter.instrument() if when == "whole process" else meter.instrument(client)
        with meter.run("first") as first:
            await converse(client)
        with meter.run("second") as second:
            await converse(client)
    assert (first.usage.cost_micro_usd, second.usage.cost_micro_usd) == (COST, 2 * COST)
    assert sent.tree == [("first", "completed", 1, 0), ("second", "completed", 1, 0)]


async def test_prompts_outside_a_run_have_one_each(meter, sent, will):
    async def prompts():
        for _ in range(2):
            yield {"type": "user", "message": {"role": "user", "content": MARKER}}

    will(TURN, SECOND_TURN)
    meter.instrument()
    await ask(prompts())
    assert sent.tree == [("claude-agent", "completed", 1, 0)] * 2
    assert sent.tokens == [TOKENS, (20_000, 2_000)]


async def test_a_resumed_sessions_past_is_not_billed_again(cost_of):
    assert await cost_of(*TURN, resume="s1") == COST
    assert await cost_of(*SECOND_TURN, resume="s1") is None
    assert await cost_of(*SECOND_TURN, extra_args={"resume": "s1"}) is None


async def test_a_command_is_free(cost_of):
    assert await cost_of(said(1, 0, "<synthetic>"), result((0, 0), {})) == 0


async def test_what_the_messages_leave_open_is_unknown(cost_of):
    retry = {"type": "system", "subtype": "api_retry", "error_status": 529, "error": MARKER}
    hidden_write = {SONNET: totals(*TOKENS), HAIKU: totals(9, 9, cacheCreationInputTokens=9)}
    assert await cost_of(retry, *TURN) is None
    assert await cost_of(TURN[0], result(TOKENS, hidden_write)) is None
    assert await cost_of(TURN[0], result((9, 9))) is None
    assert await cost_of(TURN[0], result(TOKENS, {})) is None
    assert await cost_of(TURN[0], result(TOKENS, terminal_reason="aborted_streaming")) is None


async def test_the_host_and_its_region(cost_of, sent):
    def on(host, model):
        return TURN[0], result(TOKENS, {model: totals(*TOKENS, provider=host)})

    bedrock = on("bedrock", f"us.anthropic.{SONNET}")
    assert await cost_of(*bedrock, env={"AWS_REGION": "us-east-1"}) == 49_500
    assert await cost_of(*bedrock) is None
    assert await cost_of(*on("vertex", SONNET), env={"CLOUD_ML_REGION": "global"}) == COST
    assert await cost_of(*on("vertex", SONNET), env={"CLOUD_ML_REGION": "us-east5"}) == 49_500
    await cost_of(*TURN, env={"ANTHROPIC_BASE_URL": "https://api.z.ai/api/anthropic"})
    assert [call["provider"] for call in sent.calls] == ["bedrock"] * 2 + ["vertex"] * 2 + ["zai"]


async def test_a_run_that_ends_before_the_result_is_not_free(meter, sent, will):
    will([said(1, 10_000)])
    async with meter.instrument(sdk.ClaudeSDKClient()) as client:
        with meter.run("host") as run:
            await client.query(MARKER)
            await anext(client.receive_messages())
        assert run.usage.cost_status != "known"
    assert (sent.tokens, sent.tree) == ([UNKNOWN], [("host", "completed", 1, 0)])


async def test_a_crash_is_a_failed_call(meter, sent, will):
    will(["exit"])
    meter.instrument()
    with pytest.raises(sdk.ProcessError):
        await ask()
    assert (sent.tokens, sent.tree) == ([UNKNOWN], [("claude-agent", "failed", 1, 0)])


async def test_the_hosts_own_call_counts_instead(meter, sent, will):
    will(TURN)
    meter.instrument()
    with meter.run("host") as run, run.model_call("anthropic", SONNET) as call:
        await ask()
        call.record(Usage(input_tokens=7, output_tokens=3))
    assert sent.tokens == [(7, 3)]


async def test_past_a_limit_no_prompt_is_sent(meter, sent, will):
    answered = asyncio.Event()

    async def prompts():
        for _ in range(2):
            yield {"type": "user", "message": {"role": "user", "content": MARKER}}
            await answered.wait()

    will(TURN, SECOND_TURN)
    meter.instrument()
    with meter.run("host", limit=Limit(usd="0.01")):
        async with sdk.ClaudeSDKClient() as client:
            await converse(client)
            with pytest.raises(BudgetExceeded):
                await client.query(MARKER)
        with pytest.raises(BudgetExceeded):
            await ask()
    with pytest.raises(BudgetExceeded), meter.run("streamed", limit=Limit(calls=1)):
        async for message in sdk.query(prompt=prompts()):
            if isinstance(message, sdk.ResultMessage):
                answered.set()
    assert sent.tree == [("host", "failed", 1, 0), ("streamed", "failed", 1, 0)]


LOOP = [each for number in range(5) for each in (said(number, 10_000), "tools")]


@pytest.mark.parametrize(
    ("limit", "calls"), [(Limit(calls=1), 1), (Limit(calls=3), 3), (Limit(usd="0.05"), 2)]
)
async def test_a_limit_ends_a_loop_within_a_prompt(meter, sent, will, limit, calls):
    will([*LOOP, result((10_000 * calls, 100))])
    meter.instrument()
    answers = []
    with pytest.raises(BudgetExceeded), meter.run("host", limit=limit):
        async for message in sdk.query(prompt=MARKER):
            answers.append(message)
    assert len(answers) == calls + 1
    assert sent.tree == [("host", "failed", calls, 0)]


async def test_a_loop_within_its_limit_goes_on(meter, sent, will):
    will([*LOOP, said(5, 10_000), result((60_000, 100))])
    meter.instrument()
    with meter.run("host", limit=Limit(calls=6, usd=1)):
        await ask()
    assert sent.tree == [("host", "completed", 6, 0)]


def test_only_the_module_or_a_client_can_be_instrumented(meter):
    with pytest.raises(InvalidSettings, match="or a ClaudeSDKClient, not ClaudeAgentOptions"):
        meter.instrument(sdk.ClaudeAgentOptions())


@pytest.mark.parametrize("seed", range(20))
def test_the_calls_add_up_to_the_totals_whatever_is_shown(seed):
    chance, conversation, calls = random.Random(seed), Conversation(has_past=False), []
    spent = {SONNET: [0, 0], HAIKU: [0, 0]}
    for turn in range(5):
        for number in range(chance.randint(1, 6)):
            model, prompt = chance.choice(list(spent)), chance.randint(1, 9_000)
            spent[model][0] += prompt
            spent[model][1] += chance.randint(1, 900)
            for _ in range(chance.randint(0, 3)):
                calls += conversation.read(said((turn, number), prompt, model), 1)
        by_model = {model: totals(*tokens) for model, tokens in spent.items()}
        calls += conversation.read(result((1, 1), by_model), 1)
    for model, tokens in spent.items():
        counts = [call.reading.counts for call in calls if call.model == model]
        assert [
            sum(each[f"{part}_tokens"] for each in counts) for part in ("input", "output")
        ] == tokens


# What starts Claude Code or prompts it. The rest only steers a session, whose messages we read.
HOOKED = "connect query"
STEERS = """
    disconnect get_context_usage get_mcp_status get_server_info interrupt receive_messages
    receive_response reconnect_mcp_server rewind_files set_model set_permission_mode stop_task
    toggle_mcp_server
"""
LOCAL = """
    build_tool_server create_sdk_mcp_server delete_session fold_session_summary fork_session
    get_session_info get_session_messages get_subagent_messages import_session_to_store
    list_sessions list_subagents project_key_for_directory rename_session tag_session tool
"""


def test_every_method_of_the_claude_agent_sdk_is_classed():
    members = [*inspect.getmembers(sdk.ClaudeSDKClient), *inspect.getmembers(sdk)]
    names = {
        re.sub("_(from|via)_store$", "", name)
        for name, each in members
        if inspect.isfunction(each) and name[0] != "_" and each.__module__.startswith(sdk.__name__)
    }
    assert "query" in names
    assert names - set(f"{HOOKED} {STEERS} {LOCAL}".split()) == set()


async def test_pydantic_ais_model_of_claude_code_is_counted_once(meter, sent, will):
    from pydantic_ai import Agent
    from pydantic_ai.models.claude_agent import ClaudeAgentModel

    answer = said(1, 10_000)
    events = [
        {
            "type": "message_start",
            "message": answer["message"] | {"type": "message", "content": []},
        },
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": answer["message"]["content"][0],
        },
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 1000},
        },
        {"type": "message_stop"},
    ]
    wrapper = {"type": "stream_event", "uuid": "u", "session_id": MARKER}
    will([*(wrapper | {"event": event} for event in events), answer, result(TOKENS)])
    meter.instrument()
    with meter.run("host") as run:
        assert (await Agent(ClaudeAgentModel(SONNET)).run(MARKER)).output == MARKER
    assert (sent.tokens, run.turn_usage.cost_micro_usd) == ([TOKENS], COST)


async def test_a_request_that_carries_only_a_tools_result_to_claude_code_is_no_call(meter, sent):
    """Claude Code's own messages tell of it, though no prompt is sent."""
    from anthropic import AsyncAnthropic
    from httpx2 import AsyncClient, MockTransport, Response
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    message = said(1, 10_000)["message"] | {"type": "message", "stop_reason": "end_turn"}
    http = AsyncClient(transport=MockTransport(lambda _: Response(200, json=message)))
    client = AsyncAnthropic(base_url="https://claude-agent.invalid", http_client=http)
    meter.instrument()
    model = AnthropicModel(SONNET, provider=AnthropicProvider(anthropic_client=client))
    await Agent(model).run(MARKER, model_settings={"max_tokens": 10})
    assert not sent.calls
