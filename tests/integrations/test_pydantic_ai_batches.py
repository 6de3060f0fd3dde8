"""Several customers' runs share a batch, and each pays for its own request."""

import asyncio
import json
import re
from datetime import timedelta

import httpx2
import pytest
from anthropic import AsyncAnthropic
from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.capabilities import BatchModelRequests
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from runmeter import BudgetExceeded, Limit
from runmeter.pricing.catalog import catalog_schedule
from runmeter.producers.integrations.pydantic_ai import MeterCapability
from tests.integrations.stub import CLAUDE, GPT, MARKER

SIZES = (1000, 2000, 3000)


@pytest.fixture(scope="module")
def prices():
    return catalog_schedule()


class Provider:
    """Answers a batch at once. A prompt says how many input tokens it is to have."""

    refuses = False

    def __call__(self, request):
        path = request.url.path
        if asked := re.findall(r'"custom_id": ?"([^"]+)".*?size-(\d+)', request.read().decode()):
            self.asked = [(custom_id, int(size)) for custom_id, size in asked]
        if path.endswith(("/results", "/content")):
            lines = "".join(json.dumps(self.result(*each)) + "\n" for each in self.asked)
            return httpx2.Response(200, text=lines)
        if self.refuses and path.endswith("/batches"):
            return httpx2.Response(400, json={})
        return httpx2.Response(200, json={"id": "one", "created_at": self.created, **self.batch})

    def options(self, stub):
        transport = httpx2.MockTransport(self)
        return {"base_url": stub.url, "http_client": httpx2.AsyncClient(transport=transport)}


class Anthropic(Provider):
    created = "2026-01-01T00:00:00Z"

    def model(self, stub):
        counts = {"processing": 0, "succeeded": 3, "errored": 0, "canceled": 0, "expired": 0}
        self.batch = {"processing_status": "ended", "request_counts": counts}
        self.batch["results_url"] = f"{stub.url}/v1/messages/batches/one/results"
        client = AsyncAnthropic(**self.options(stub))
        return AnthropicModel(CLAUDE, provider=AnthropicProvider(anthropic_client=client))

    def result(self, custom_id, size):
        message = {"id": custom_id, "type": "message", "role": "assistant", "model": CLAUDE}
        message |= {"content": [{"type": "text", "text": MARKER}], "stop_reason": "end_turn"}
        message["usage"] = {"input_tokens": size, "output_tokens": 0, "service_tier": "batch"}
        return {"custom_id": custom_id, "result": {"type": "succeeded", "message": message}}


class OpenAI(Provider):
    created = 1

    def model(self, stub):
        self.batch = {"object": "batch", "status": "completed", "output_file_id": "out"}
        self.batch |= {"endpoint": "/v1/responses", "input_file_id": "one"}
        client = AsyncOpenAI(**self.options(stub))
        return OpenAIResponsesModel(GPT, provider=OpenAIProvider(openai_client=client))

    def result(self, custom_id, size):
        text = {"type": "output_text", "text": MARKER, "annotations": []}
        message = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
        body = {"id": custom_id, "object": "response", "model": GPT, "status": "completed"}
        body |= {"created_at": 1, "output": [message | {"content": [text]}]}
        body["usage"] = {"input_tokens": size, "output_tokens": 0, "total_tokens": size}
        return {"custom_id": custom_id, "response": {"status_code": 200, "body": body}}


async def usage_of_each(meter, model, **options):
    batching = BatchModelRequests(max_requests=len(SIZES), poll_interval=timedelta(seconds=0.01))
    agent = Agent(model, capabilities=[batching, MeterCapability(meter, **options)])

    async def ask(size):
        with meter.run("host", customer=size) as run:
            await asyncio.gather(agent.run(f"{MARKER} size-{size}"), return_exceptions=True)
        return run.turn_usage

    return await asyncio.gather(*map(ask, SIZES))


@pytest.mark.parametrize(("provider", "rate"), [(Anthropic, 1.5), (OpenAI, 1.25)])
async def test_each_run_pays_for_its_own_request(meter, sent, stub, provider, rate):
    usages = await usage_of_each(meter, provider().model(stub))
    assert [usage.cost_micro_usd for usage in usages] == [size * rate for size in SIZES]
    assert len(sent.calls) == len(SIZES)


async def test_a_batch_that_fails_is_a_failed_call_of_each_run(meter, sent, stub):
    provider = Anthropic()
    provider.refuses = True
    usages = await usage_of_each(meter, provider.model(stub))
    assert [usage.unreported_model_calls for usage in usages] == [1] * len(SIZES)
    assert {call["stop_reason"] for call in sent.calls} == {"error"}
    usages = await usage_of_each(meter, provider.model(stub), refusals_are_free=True)
    assert [usage.cost_micro_usd for usage in usages] == [0] * len(SIZES)


async def test_results_find_their_calls_whatever_the_capability_calls_the_provider(meter, stub):
    usages = await usage_of_each(meter, Anthropic().model(stub), provider="gateway")
    assert [usage.input_tokens for usage in usages] == [*SIZES]


async def test_a_limit_counts_a_request_as_it_joins_the_batch(meter, stub):
    batching = BatchModelRequests(
        max_wait=timedelta(seconds=0.2), poll_interval=timedelta(seconds=0.01)
    )
    agent = Agent(Anthropic().model(stub), capabilities=[batching, MeterCapability(meter)])
    with meter.run("host", limit=Limit(calls=1)):
        runs = (agent.run(f"size-{size}") for size in SIZES)
        outcomes = await asyncio.gather(*runs, return_exceptions=True)
    assert sum(isinstance(each, BudgetExceeded) for each in outcomes) == len(SIZES) - 1
