"""What the OpenAI SDK buys costs what the catalog, the reply or its headers say."""

import io
import json
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Event

import httpx2
import openai
import pytest
from openai.providers import bedrock

from runmeter.pricing.catalog import catalog_schedule
from runmeter.producers.api import counted_calls, counted_replies
from tests.integrations import stub as replies
from tests.integrations.stub import GPT, MARKER, Reply

ASK = [{"role": "user", "content": MARKER}]
AUDIO = ("a.wav", MARKER.encode())
# Of the stub's 100 input and 10 output tokens.
GPT_MICRO_USD = 350


@pytest.fixture(scope="module")
def prices():
    return catalog_schedule()


def body(value, **more):
    return Reply(raw=("application/json", [json.dumps(value).encode()]), **more)


def events(*values):
    return Reply(raw=("text/event-stream", [replies.as_event(each) for each in values]))


@pytest.fixture
def client(meter):
    return meter.instrument(openai.OpenAI(max_retries=0))


@pytest.fixture
def cost(meter, stub):
    """In micro-USD, or None if it is unknown."""

    def cost(act, *answers):
        stub.will(*answers)
        with meter.run("a") as run:
            act()
        return run.usage.cost_micro_usd

    return cost


def chat(client, **options):
    answer = client.chat.completions.create(model=GPT, messages=ASK, **options)
    return list(answer) if options.get("stream") else answer


STREAM = {"stream": True, "stream_options": {"include_usage": True}}
LITELLM = {"x-litellm-call-id": MARKER}


@pytest.mark.parametrize(
    ("reply", "options", "expected"),
    [
        (Reply(headers={"cf-aig-cache-status": "MISS"}), {}, GPT_MICRO_USD),
        (Reply(headers={"cf-aig-cache-status": "HIT"}, usage={"cost": 1}), {}, 0),
        (Reply(headers={"X-Portkey-Cache-Status": "SEMANTIC HIT"}), STREAM, 0),
        (Reply(headers={"X-Cache-Status": "Hit"}), {}, 0),
        (Reply(headers={"x-bt-cached": "HIT"}), {}, 0),
        (Reply(headers={"x-cache": f"Hit from {MARKER}"}, usage={"cost": 1}), {}, None),
        (Reply(headers={"x-cache": "Miss", "cf-cache-status": "DYNAMIC"}), {}, GPT_MICRO_USD),
        (Reply(headers={"x-portkey-provider": "openai"}), {}, GPT_MICRO_USD),
        (Reply(headers={"x-portkey-provider": "azure-openai"}), {}, None),
        (Reply(headers={"x-ms-region": MARKER}), STREAM, None),
        (Reply(headers={"x-ms-region": MARKER}, usage={"cost": 0.25}), {}, 250_000),
        (Reply(headers={"x-litellm-cache-key": MARKER}), STREAM, 0),
        (Reply(headers={"x-litellm-response-cost": "1.2e-05"}), {}, 12),
        (Reply(headers={"x-litellm-response-cost": MARKER}), {}, None),
        (Reply(headers={"x-litellm-response-cost": "0.5"}, usage={"cost": 0.25}), {}, None),
        (Reply(headers={"x-litellm-response-cost": "0.0"}), STREAM, None),
        (Reply(headers={"x-litellm-response-cost": "0.0"}), {}, None),
        (Reply(usage={"cost": 0, "cost_details": {"upstream_inference_cost": 1}}), {}, None),
        (Reply(extra={"prompt_filter_results": []}), {}, None),
        (Reply(extra={"prompt_filter_results": []}), STREAM, None),
        (Reply(headers=LITELLM), {}, None),
        (Reply(headers=LITELLM, usage={"cost": 0.25}), STREAM, 250_000),
        (Reply(headers={"x-litellm-model-name": "openai/gpt-4o-mini"}), STREAM, 21),
        (Reply(headers={"x-litellm-model-name": "azure/gpt-4o"}), STREAM, None),
        (Reply(headers={"x-ms-served-model": "gpt-4o-mini-2024-07-18"}), {}, 21),
        (Reply(), {"service_tier": "priority"}, None),
        (Reply(extra={"service_tier": "default"}), {"service_tier": "priority"}, GPT_MICRO_USD),
        (
            Reply(extra={"service_tier": "default"}),
            {"service_tier": "flex", **STREAM},
            GPT_MICRO_USD,
        ),
        (Reply(), {"tools": [{"type": "function", "function": {"name": MARKER}}]}, GPT_MICRO_USD),
        (Reply(), {"tools": [{"type": "browser_search"}]}, None),
        (Reply(), {"web_search_options": {}}, None),
    ],
)
def test_evidence_in_the_request_and_the_headers(client, cost, reply, options, expected):
    assert cost(lambda: chat(client, **options), reply) == expected


def test_a_cache_hit_is_free_also_if_the_host_records_it(meter, client, stub):
    stub.will(Reply(headers={"helicone-cache": "HIT"}))
    with meter.run("a") as run, run.model_call("openai", GPT) as call:
        call.record(chat(client))
    assert run.usage.cost_micro_usd == 0


@pytest.mark.parametrize(
    ("model", "tools", "fee"),
    [
        ("gpt-4.1", ["web_search"], 10_000),
        ("gpt-4.1", ["web_search_preview"], 25_000),
        ("gpt-4o", ["web_search_preview_2025_03_11"], 25_000),
        ("gpt-4o-mini", ["web_search_preview"], 25_000),
        ("gpt-5", ["web_search_preview"], 10_000),
        ("gpt-4.1", ["web_search", "web_search_preview"], None),
    ],
)
def test_a_search_has_its_own_tools_fee(client, cost, model, tools, fee):
    def ask():
        client.responses.create(model=model, input=MARKER, tools=[{"type": t} for t in tools])

    search = {"type": "web_search_call", "action": {"type": "search", "query": MARKER}}
    assert cost(ask, Reply(tokens=(0, 0), extra={"output": [search]})) == fee


DRAWN = {
    "input_tokens": 300,
    "input_tokens_details": {"text_tokens": 100, "image_tokens": 200},
    "output_tokens": 1000,
    "total_tokens": 1300,
}
# gpt-image-1 bills $5 for text, $10 for images and $40 for its output.
DRAWN_MICRO_USD = 100 * 5 + 200 * 10 + 1000 * 40


def test_images(client, cost, meter):
    def draw(model="gpt-image-1", client=client, **options):
        answer = client.images.generate(model=model, prompt=MARKER, **options)
        return list(answer) if options.get("stream") else answer

    image = {"created": 1, "data": [{"b64_json": MARKER}] * 2}
    last = {"type": "image_generation.completed", "b64_json": MARKER, "usage": DRAWN}
    assert cost(draw, body(image | {"usage": DRAWN})) == DRAWN_MICRO_USD
    assert cost(lambda: draw(stream=True), events(last)) == DRAWN_MICRO_USD
    assert cost(lambda: draw(stream=True), events(last, last)) is None
    assert cost(lambda: draw(quality=MARKER, size=MARKER), body(image)) is None
    xai = meter.instrument(openai.OpenAI(), provider="xai")
    assert cost(lambda: draw("grok-imagine-image", xai), body(image)) == 40_000


def test_the_image_tool_is_a_call_of_its_model(client, cost):
    def ask():
        client.responses.create(model=GPT, input=MARKER)

    drew = {"output": [{"type": "image_generation_call"}], "tool_usage": {"image_gen": DRAWN}}
    tools = {"tools": [{"type": "image_generation", "model": "gpt-image-1"}]}
    assert cost(ask, Reply(extra=drew | tools)) == GPT_MICRO_USD + DRAWN_MICRO_USD
    assert cost(ask, Reply(extra=drew)) is None


def test_speech(client, cost):
    def speak(model, **options):
        return lambda: client.audio.speech.create(model=model, voice="ash", input=MARKER, **options)

    sound = Reply(raw=("audio/mpeg", [MARKER.encode()]))
    usage = {"input_tokens": 10, "output_tokens": 100, "total_tokens": 110}
    done = events({"type": "speech.audio.done", "usage": usage})
    assert cost(speak("tts-1"), sound) == 15 * len(MARKER)
    assert cost(speak("gpt-4o-mini-tts"), sound) is None
    assert cost(speak("gpt-4o-mini-tts", stream_format="sse"), done) == 6 + 1200


def test_transcription(client, cost):
    def hear(model, **options):
        def act():
            answer = client.audio.transcriptions.create(model=model, file=AUDIO, **options)
            return list(answer) if options else answer

        return act

    tokens = {"type": "tokens", "input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    heard = {"type": "transcript.text.done", "text": MARKER}
    whole = heard | {"usage": tokens | {"input_token_details": {"audio_tokens": 100}}}
    assert cost(hear("gpt-4o-mini-transcribe"), body(whole)) == 350
    assert cost(hear("gpt-4o-mini-transcribe", stream=True), events(whole)) == 350
    assert cost(hear("gpt-4o-mini-transcribe"), body({"usage": tokens})) is None
    assert cost(hear("whisper-1"), body({"usage": {"type": "duration", "seconds": 9}})) == 900
    assert cost(hear("whisper-1"), body({"text": MARKER, "duration": 8.47})) == 900
    assert cost(hear("whisper-1"), body({"text": MARKER})) is None


def test_rerank(meter, cost):
    def rerank(provider, model):
        client = meter.instrument(openai.OpenAI(), provider=provider)
        return lambda: client.post(
            "/rerank", body={"model": model, "query": MARKER}, cast_to=object
        )

    assert cost(rerank("voyageai", "rerank-2.5"), body({"usage": {"total_tokens": 1000}})) == 50
    assert cost(rerank("cohere", "rerank-v3.5"), body({"usage": {"search_units": 2}})) == 4000


@pytest.mark.parametrize(("status", "expected"), [("completed", 800_000), ("failed", 0)])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_video_is_billed_once_it_is_done(meter, client, stub, status, expected):
    video = {"id": MARKER, "object": "video", "model": "sora-2", "seconds": "8", "size": "1280x720"}
    done = video | {"status": status, "prompt": MARKER}
    stub.will(
        body(video | {"status": "queued"}), body(done), body({"object": "list", "data": [done]})
    )
    with meter.run("a") as run:
        client.videos.create(prompt=MARKER)
    assert run.usage.cost_status == "unknown_usage"
    client.get(f"/videos/{MARKER}", cast_to=object)
    client.videos.list()
    assert run.usage.cost_micro_usd == expected


def test_training_is_priced_by_a_rate_of_its_own(meter, client, stub):
    job = {"id": MARKER, "object": "fine_tuning.job", "model": GPT, "status": "queued"}
    stub.will(body(job), body(job | {"status": "succeeded", "trained_tokens": 5000}))
    with meter.run("a") as run:
        client.fine_tuning.jobs.create(model=GPT, training_file=MARKER)
        client.fine_tuning.jobs.retrieve(MARKER)
    assert run.usage.cost_status == "unknown_price"


async def test_a_background_response_is_priced_once_for_the_run_that_began_it(meter, stub):
    client = meter.instrument(openai.AsyncOpenAI())
    done = replies.responses(Reply(extra={"background": True}), {"model": GPT})
    queued = done | {"status": "queued", "usage": None, "service_tier": "priority"}
    stub.will(body(queued), body(queued), events({"type": "response.completed", "response": done}))
    stub.will(body(done))
    with meter.run("a") as run:
        await client.responses.create(model=GPT, input=MARKER, background=True)
    with meter.run("b") as other:
        await client.responses.retrieve(MARKER)
        assert run.usage.cost_status == "unknown_usage"
        _ = [event async for event in await client.responses.retrieve(MARKER, stream=True)]
        assert run.usage.cost_micro_usd == GPT_MICRO_USD
        await client.responses.with_raw_response.retrieve(MARKER)
    assert (run.turn_usage.cost_micro_usd, other.usage.cost_micro_usd) == (GPT_MICRO_USD, 0)


def test_a_background_stream_that_is_read_to_its_end_needs_no_fetch(client, cost):
    def ask():
        list(client.responses.create(model=GPT, input=MARKER, background=True, stream=True))

    assert cost(ask) == GPT_MICRO_USD


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values).encode()


@pytest.mark.parametrize("as_upload", [bytes, io.BytesIO, lambda data: ("in.jsonl", data)])
def test_each_request_of_a_batch_is_priced_on_its_own(meter, client, stub, sent, as_upload):
    model, ids = "gpt-5.4", [f"{MARKER}{n}" for n in range(3)]
    asked = lines(*({"custom_id": id, "body": {"model": model, "input": MARKER}} for id in ids))
    answers = [replies.responses(Reply(tokens=(n, 0)), {"model": model}) for n in (1000, 300_000)]
    output = lines(
        *({"custom_id": id, "response": {"body": x}} for id, x in zip(ids, answers, strict=False))
    )
    errors = lines({"custom_id": ids[2], "error": {"code": "batch_expired", "message": MARKER}})
    batch = {"id": MARKER, "object": "batch", "endpoint": "/v1/responses", "status": "validating"}
    done = batch | {"status": "expired", "output_file_id": "out", "error_file_id": "err"}
    done |= {"model": model, "usage": answers[0]["usage"], "request_counts": {"completed": 2}}
    files = [
        Reply(raw=("application/octet-stream", [x[:9], x[9:]])) for x in (output, output, errors)
    ]
    stub.will(body({"id": "in"}), body(batch), body(done), *files)
    with meter.run("a") as run:
        client.files.create(file=as_upload(asked), purpose="batch")
        client.batches.create(input_file_id="in", endpoint="/v1/responses", completion_window="24h")
    client.batches.retrieve(MARKER)
    assert client.files.content("out").content == output
    with client.files.with_streaming_response.content("out") as again:
        assert len(list(again.iter_lines())) == 2
    assert run.usage.cost_status == "unknown_usage"
    client.files.content("err")
    # $1.25 a million, and $2.50 for a long context.
    assert (len(sent.calls), run.usage.cost_micro_usd) == (3, 1250 + 750_000)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ({}, 1_750_000),
        ({"status": "in_progress"}, None),
        ({"endpoint": "/v1/images/generations"}, None),
        ({"model": "gpt-5.4"}, None),
        ({"usage": None}, None),
        ({"status": "failed", "usage": None, "request_counts": {"completed": 0}}, 0),
    ],
)
def test_a_batch_whose_requests_are_unknown_is_priced_by_its_total(client, cost, ending, expected):
    def act():
        client.batches.create(input_file_id="?", endpoint="/v1/responses", completion_window="24h")
        client.batches.retrieve(MARKER)

    batch = {"id": MARKER, "object": "batch", "endpoint": "/v1/responses", "status": "validating"}
    done = batch | {"status": "completed", "model": GPT, "request_counts": {"completed": 100}}
    done["usage"] = {"input_tokens": 1_000_000, "output_tokens": 100_000}
    assert cost(act, body(batch), body(done | ending)) == expected


def test_a_result_of_anothers_batch_that_the_host_records_is_not_paid_again(meter, client, stub):
    answer = replies.responses(Reply(), {"model": GPT})
    done = {"id": "anothers", "object": "batch", "status": "completed", "output_file_id": "its"}
    output = lines({"custom_id": MARKER, "response": {"body": answer}})
    stub.will(body(done), Reply(raw=("application/octet-stream", [output])))
    client.batches.retrieve("anothers")
    client.files.content("its")
    with meter.run("a") as run, run.model_call("openai", GPT, service_tier="batch") as call:
        call.record(answer)
    assert run.usage.cost_status == "unknown_usage"


def test_a_results_tier_keeps_the_calls_region(meter):
    model = "gpt-5.4"
    done = replies.responses(
        Reply(tokens=(1000, 0), extra={"service_tier": "flex"}), {"model": model}
    )
    queued = done | {"status": "queued", "usage": None}
    http_client = httpx2.Client(
        transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=queued))
    )
    client = openai.OpenAI(base_url="https://eu.api.openai.com/v1", http_client=http_client)
    with meter.run("a") as run:
        meter.instrument(client).responses.create(model=model, input=MARKER, background=True)
    assert meter.record_result("openai", MARKER, done)
    assert run.usage.cost_micro_usd == 1375


@pytest.mark.parametrize(
    ("window", "tier"), [("soonest", None), ("2h", "background_2h"), (MARKER, "other")]
)
def test_a_completion_window_is_a_tier_of_its_own(client, cost, sent, window, tier):
    def ask():
        options = {"completion_window": window}
        client.responses.create(
            model=GPT, input=MARKER, background=True, background_options=options
        )
        client.responses.retrieve(MARKER)

    done = replies.responses(Reply(extra={"service_tier": "default"}), {"model": GPT})
    queued = done | {"status": "queued", "usage": None}
    assert cost(ask, body(queued), body(done)) == (None if tier else GPT_MICRO_USD)
    assert [call.get("service_tier") for call in sent.calls] == [tier]


def answered_at(meter, url, asked, **reply):
    """The run of one chat completion. The address matters, but no socket is opened."""
    said = replies.chat(Reply(tokens=(10**5, 0), extra=reply), {"model": asked})
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=said))
    client = openai.OpenAI(base_url=url, http_client=httpx2.Client(transport=transport))
    with meter.run("a") as run:
        meter.instrument(client).chat.completions.create(model=asked, messages=ASK)
    return run


def test_bedrock_prices_by_region_and_by_the_requested_id(meter):
    def cost(region, asked, **reply):
        url = f"https://bedrock-runtime.{region}.amazonaws.com/openai/v1"
        return answered_at(meter, url, asked, **reply).usage.cost_micro_usd

    oss, gpt = "openai.gpt-oss-120b-1:0", "openai.gpt-5.4"
    assert cost("eu-west-2", oss) > cost("us-east-1", oss) == 15_000
    assert cost("us-east-1", oss, **{"amazon-bedrock-guardrailAction": "NONE"}) is None
    in_global = cost("us-east-1", f"global.{gpt}", model=gpt)
    assert in_global * 11 // 10 == cost("us-east-1", gpt)


@pytest.mark.parametrize(
    ("path", "provider"),
    [
        ("openai", "openai"),
        ("compat", "openai"),
        ("azure-openai/resource/deployment", "azure"),
        ("perplexity-ai", "perplexity"),
        ("grok/v1", "xai"),
    ],
)
def test_cloudflares_gateway_names_the_provider_in_its_path(meter, sent, path, provider):
    answered_at(meter, f"https://gateway.ai.cloudflare.com/v1/{MARKER}/{MARKER}/{path}", GPT)
    assert [call["provider"] for call in sent.calls] == [provider]


def test_the_sdks_provider_option_names_the_host_behind_any_address(meter, stub, sent):
    host = bedrock(api_key=MARKER, base_url=f"{stub.url}/v1")
    chat(meter.instrument(openai.OpenAI(provider=host)))
    assert [call["provider"] for call in sent.calls] == ["bedrock"]


@pytest.mark.parametrize(
    ("said", "split", "units"),
    [
        ({"prompt_cache_options": {"ttl": "30m"}}, None, None),
        ({"prompt_cache_options": {"ttl": "12h"}}, None, {"cache_write_tokens.12h": 50}),
        ({"prompt_cache_options": {"ttl": "12h"}}, {"ttl_30m_tokens": 50}, None),
        ({"reasoning": {"mode": "pro"}}, None, {"summed_requests": 2}),
    ],
)
def test_the_settings_that_a_response_repeats(client, stub, sent, said, split, units):
    written = {"cache_write_tokens": 50, "cache_write_tokens_details": split}
    stub.will(Reply(usage={"input_tokens_details": written}, extra=said))
    client.responses.create(model=GPT, input=MARKER)
    assert [call.get("units") for call in sent.calls] == [units]


@pytest.mark.parametrize("recorded", ["reply", "usage", "reply that the client did not fetch"])
def test_a_large_batchs_results_are_not_paid_beside_its_total(meter, client, stub, recorded):
    answer = replies.responses(Reply(), {"model": GPT})
    batch = {"id": f"large {recorded}", "object": "batch", "model": GPT, "status": "validating"}
    done = batch | {"status": "completed", "output_file_id": "large", "usage": answer["usage"]}
    done |= {"endpoint": "/v1/responses", "request_counts": {"total": 10_001, "completed": 1}}
    output = lines({"custom_id": MARKER, "response": {"body": answer}})
    stub.will(body(batch), body(done), Reply(raw=("application/octet-stream", [output])))
    with meter.run("a") as run:
        client.batches.create(input_file_id="x", endpoint="/v1/responses", completion_window="24h")
        client.batches.retrieve("large")
    if "not fetch" not in recorded:
        client.files.content("large")
    with meter.run("b") as again, again.model_call("openai", GPT, service_tier="batch") as call:
        call.record(answer["usage"] if recorded == "usage" else answer)
    assert run.usage.cost_micro_usd == GPT_MICRO_USD // 2
    assert again.usage.cost_micro_usd == (0 if recorded == "reply" else None)


@pytest.mark.parametrize("remembered_tokens", [0, 10])
def test_a_response_that_is_recorded_after_it_was_forgotten_is_not_paid_again(
    meter, client, stub, sent, monkeypatch, remembered_tokens
):
    monkeypatch.setattr(counted_replies, "_MAX_REPLIES", 2)
    monkeypatch.setattr(counted_calls, "_MAX_REMEMBERED", remembered_tokens)
    stub.will(*(Reply(tokens=(tokens, 0)) for tokens in (100, 200, 300)))
    with meter.run("a") as run:
        for response in [chat(client) for _ in range(3)]:
            with run.model_call("openai", GPT) as call:
                call.record(response)
    assert [tokens for tokens, _ in sent.tokens] == [100, 200, 300, None, 0, 0]


def test_a_repeated_header_keeps_all_its_values(meter):
    headers = [("Helicone-Cache", "HIT"), ("helicone-cache", "MISS"), *[("Set-Cookie", "a=b")] * 2]
    reply = httpx2.Response(200, json=replies.chat(Reply(), {"model": GPT}), headers=headers)
    http_client = httpx2.Client(transport=httpx2.MockTransport(lambda _: reply), trust_env=False)
    with meter.run("a") as run:
        chat(meter.instrument(openai.OpenAI(http_client=http_client)))
    assert run.usage.cost_micro_usd == 0


@pytest.mark.parametrize("seed", range(20))
def test_a_stream_is_read_alike_whatever_its_text_and_wherever_it_is_split(meter, sent, seed):
    chance = random.Random(seed)
    scraps = ['"', "\\", '"content":"', '","usage":{"prompt_tokens":9}', "\n", "é", MARKER]

    def piece(index, finish=None):
        text = "".join(chance.choices(scraps, k=4))
        choice = {"index": index, "delta": {"content": text}, "finish_reason": finish}
        return {"model": GPT, "choices": [choice], "obfuscation": text}

    # An answer that begins among another's pieces and never finishes leaves the usage open.
    is_whole = seed % 2
    usage = {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
    chunks = [piece(0), piece(0), piece(0 if is_whole else 1), piece(0), piece(0, "stop"), usage]
    raw = b"".join(map(replies.as_event, chunks))
    cuts = [0, *sorted(chance.sample(range(len(raw)), seed)), len(raw)]
    pieces = (raw[start:end] for start, end in pairwise(cuts))
    reply = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=pieces)
    http_client = httpx2.Client(transport=httpx2.MockTransport(lambda _: reply), trust_env=False)
    seen = chat(meter.instrument(openai.OpenAI(http_client=http_client)), **STREAM)
    assert [each.to_dict() for each in seen] == chunks
    assert sent.tokens == [(100, 10) if is_whole else (None, None)]


@pytest.mark.parametrize(
    ("deployment", "expected"),
    [(GPT, GPT_MICRO_USD), ("gpt-4o-datazone", 385), ("gpt-4o-eu", None)],
)
def test_azure_serves_the_deployment_in_the_path(meter, stub, cost, deployment, expected):
    client = openai.AzureOpenAI(
        azure_endpoint=stub.url, azure_deployment=deployment, api_key=MARKER, api_version="1"
    )
    assert cost(lambda: chat(meter.instrument(client)), Reply()) == expected


@pytest.mark.parametrize(
    "asked",
    [
        {"model": "azure/eu/gpt-4o"},
        {"modalities": ["text", "audio"]},
        {"messages": [*ASK, {"role": "user", "content": [{"type": "input_audio"}]}]},
    ],
)
def test_a_request_that_the_reply_does_not_account_for(client, cost, asked):
    reply = Reply(extra={"model": GPT})
    asked = {"model": GPT, "messages": ASK} | asked
    assert cost(lambda: client.chat.completions.create(**asked), reply) is None


def test_a_call_after_its_run_has_ended_is_warned_of(meter, client, caplog):
    ended = Event()
    with ThreadPoolExecutor(1) as pool:
        with meter.run("a", customer="acme"):
            pool.submit(chat, client).result()
            pool.submit(lambda: ended.wait() and chat(client))
        assert "no customer" not in caplog.text
        ended.set()
    assert "so the call has no customer" in caplog.text


def test_the_body_tells_what_a_deployments_name_and_its_reply_do_not(meter, stub, cost):
    client = openai.AzureOpenAI(
        azure_endpoint=stub.url, azure_deployment="ours", api_key=MARKER, api_version="1"
    )
    create, speak = meter.instrument(client).chat.completions.create, client.audio.speech.create
    routed = cost(lambda: create(model="model-router", messages=ASK), Reply(extra={"model": GPT}))
    assert routed == GPT_MICRO_USD + 14
    sound = Reply(raw=("audio/mpeg", [b"sound"]))
    assert cost(lambda: speak(model="tts-1", voice="alloy", input="ten letter"), sound) == 150
