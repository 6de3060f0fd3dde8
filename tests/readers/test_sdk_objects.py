"""The SDKs' own types read the same as the JSON that they were made from."""

import pytest
from anthropic import types as anthropic
from anthropic.types import beta
from google.genai import interactions
from google.genai import types as genai
from openai.types import CreateEmbeddingResponse
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from runmeter.producers.readers import read
from tests.readers import replies
from tests.readers.replies import SHAPES, in_and_out, iteration, streamed


@pytest.mark.parametrize(
    ("shape", "reply_type", "chunk_type"),
    [
        ("chat", ChatCompletion, ChatCompletionChunk),
        ("responses", Response, ResponseStreamEvent),
        ("messages", anthropic.Message, anthropic.RawMessageStreamEvent),
        ("messages", beta.BetaMessage, beta.BetaRawMessageStreamEvent),
        ("gemini", genai.GenerateContentResponse, genai.GenerateContentResponse),
        ("interactions", interactions.Interaction, interactions.InteractionSSEEvent),
    ],
)
def test_objects_and_their_dumps(shape, reply_type, chunk_type):
    provider, _, reply, stream = SHAPES[shape]
    expected = read(provider, reply())
    parsed = reply_type.model_validate(reply())
    chunks = TypeAdapter(list[chunk_type]).validate_python(stream())

    assert in_and_out(expected) == (100, 20)
    assert read(provider, parsed) == expected
    assert read(provider, parsed.model_dump()) == expected
    assert read(provider, parsed.model_dump(mode="json", by_alias=True)) == expected
    assert streamed(provider, chunks) == expected
    assert streamed(provider, [chunk.model_dump() for chunk in chunks]) == expected
    assert streamed(provider, chunks[:3]).counts == {}


def test_a_compatible_providers_own_fields_are_found_on_openais_types():
    reply = ChatCompletion.construct(**replies.chat({"prompt_cache_hit_tokens": 60}))
    chunk = replies.chat_chunk("stop", x_groq={"usage": replies.chat()["usage"]})
    assert read("deepseek", reply).counts["cache_read_tokens"] == 60
    assert in_and_out(streamed("groq", [ChatCompletionChunk.construct(**chunk)])) == (100, 20)


@pytest.mark.parametrize("message_type", [anthropic.Message, beta.BetaMessage])
def test_iterations_are_found_whether_or_not_the_type_declares_them(message_type):
    reply = replies.message({"iterations": [iteration("compaction", 7, 3)]})
    (compaction,) = read("anthropic", message_type.construct(**reply)).extra_calls
    assert in_and_out(compaction) == (7, 3)


def test_geminis_enums():
    audio = [{"modality": "AUDIO", "tokenCount": 90}]
    usage = {"trafficType": "ON_DEMAND_FLEX", "promptTokensDetails": audio}
    reply = replies.content(usage, {"finishReason": "MAX_TOKENS"})
    reading = read("google", genai.GenerateContentResponse.model_validate(reply))
    assert (reading.service_tier, reading.stop_reason) == ("flex", "length")
    assert reading.counts["input_audio_tokens"] == 90


@pytest.mark.parametrize(
    "reply",
    [
        CreateEmbeddingResponse(
            data=[], model="m", object="list", usage={"prompt_tokens": 7, "total_tokens": 7}
        ),
        genai.EmbedContentResponse(
            embeddings=[{"values": [0.1], "statistics": {"token_count": 7}}]
        ),
        genai.EmbedContentResponse(
            embeddings=[{"values": [0.1]}], usage_metadata={"prompt_token_count": 7}
        ),
    ],
)
def test_embeddings(reply):
    assert in_and_out(read("any", reply)) == (7, 0)
