"""What holds for every API."""

import json
import subprocess
import sys
import tracemalloc
from types import MappingProxyType, SimpleNamespace

import pytest

from runmeter.producers.readers import Reading, StreamReader, read
from tests.readers import replies
from tests.readers.replies import SHAPES, in_and_out, streamed

every_shape = pytest.mark.parametrize(
    ("provider", "model", "reply", "stream"), SHAPES.values(), ids=SHAPES
)


def rebuilt(value, build):
    return json.loads(json.dumps(value), object_hook=build)


@every_shape
def test_a_reply_is_read(provider, model, reply, stream):
    reading = read(provider, reply())
    assert in_and_out(reading) == (100, 20)
    assert reading == Reading(reading.counts, model, stop_reason="stop")


@every_shape
def test_a_stream_reads_the_same_as_its_reply(provider, model, reply, stream):
    assert streamed(provider, stream()) == read(provider, reply())


@every_shape
def test_the_shape_and_not_the_provider_names_the_api(provider, model, reply, stream):
    assert read("my-gateway", reply()) == read(provider, reply())
    assert streamed("my-gateway", stream()) == read(provider, reply())


@every_shape
@pytest.mark.parametrize("build", [MappingProxyType, lambda fields: SimpleNamespace(**fields)])
def test_other_mappings_and_plain_objects_read_as_dicts_do(provider, model, reply, stream, build):
    assert read(provider, rebuilt(reply(), build)) == read(provider, reply())
    assert streamed(provider, rebuilt(stream(), build)) == read(provider, reply())


@every_shape
@pytest.mark.parametrize("cut", [True, False])
def test_a_stream_that_ends_after_three_chunks_is_unreported(provider, model, reply, stream, cut):
    reading = streamed(provider, stream()[:3], cut=cut)
    assert (reading.counts, reading.model) == ({}, model)


@every_shape
def test_final_usage_counts_though_the_host_left_just_after_it(provider, model, reply, stream):
    assert streamed(provider, stream(), cut=True) == read(provider, reply())


@every_shape
def test_pings_and_end_marks_change_nothing(provider, model, reply, stream):
    noise = [{"type": "ping"}, {}, None, "[DONE]", b""]
    assert streamed(provider, [*noise, *stream(), *noise]) == read(provider, reply())


@every_shape
def test_a_long_stream_takes_no_more_memory(provider, model, reply, stream):
    first, second, *_ = stream()
    text = json.dumps(second)
    reader = StreamReader(provider)
    reader.feed(first)
    tracemalloc.start()
    for _ in range(1000):
        reader.feed(json.loads(text))
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 20_000


@pytest.mark.parametrize("shape", ["chat", "responses", "messages", "gemini", "converse", "cohere"])
def test_usage_passed_without_its_reply_is_read(shape):
    provider, _, reply, _ = SHAPES[shape]
    usage = reply().get("usage") or reply()["usageMetadata"]
    assert read(provider, usage).counts == read(provider, reply()).counts


@pytest.mark.parametrize(
    "reply",
    [
        replies.chat({"total_tokens": 150}),
        replies.response({"total_tokens": 119}),
        replies.content({"totalTokenCount": 110}),
        replies.converse({"totalTokens": 121}),
    ],
)
def test_counts_that_contradict_their_total_are_unreported(reply):
    assert read("openai", reply).counts == {}


@pytest.mark.parametrize("bad", [-1, 1.5, "60", True, 10**13, float("nan"), [60]])
def test_a_malformed_part_leaves_the_call_unreported_rather_than_mispriced(bad):
    reading = read("openai", replies.chat({"prompt_tokens_details": {"cached_tokens": bad}}))
    assert reading == Reading(model="gpt-4o-2024-08-06", stop_reason="stop")


def test_a_chunk_that_cannot_be_read_voids_earlier_usage():
    last = replies.chat_chunk(choices=[], usage={"prompt_tokens": 100, "completion_tokens": -1})
    assert streamed("openai", [*replies.chat_stream(), last]).counts == {}


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 100, "output_tokens": 20, "input_token_details": {"cache_read": 60}},
        {"input_tokens": 100, "output_tokens": 20, "cache_read_tokens": 60},
    ],
)
def test_usage_whose_cache_counts_would_be_missed_is_unreported(usage):
    assert read("openai", {"usage": usage}).counts == {}


def test_no_sdk_is_imported():
    code = "import sys, runmeter.producers.readers; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "runmeter.producers.readers.gemini" in modules
    assert not {"openai", "anthropic", "google.genai", "botocore"} & set(modules)
