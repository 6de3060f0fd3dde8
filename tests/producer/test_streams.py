import asyncio
import inspect

import pytest

from tests.producer.support import Seen

TEXT = {"object": "chat.completion.chunk", "choices": [{"delta": {"content": "hi"}}]}
LAST = {**TEXT, "choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 3}}
CHUNKS = [TEXT, TEXT, TEXT, {**TEXT, "choices": [{"delta": {}, "finish_reason": "stop"}]}, LAST]


def chunks(error=None):
    yield from CHUNKS[:3]
    if error:
        raise error
    yield from CHUNKS[3:]


async def async_chunks(pause=None):
    for chunk in CHUNKS:
        if pause and chunk is not TEXT:
            pause.set()
            await asyncio.Future()
        yield chunk


def test_chunks_pass_through_and_the_final_usage_counts(meter):
    with meter.run("a") as run, run.model_call("openai", "gpt-4o") as call:
        assert list(call.stream(chunks())) == CHUNKS
    assert run.usage[:4] == (10, 3, 1, 0)


async def test_async_chunks_pass_through(meter):
    async with meter.run("a") as run, run.model_call("openai", "gpt-4o") as call:
        assert [chunk async for chunk in call.stream(async_chunks())] == CHUNKS
    assert run.usage[:4] == (10, 3, 1, 0)


def test_a_streams_exception_passes_through(meter, sent):
    error = ConnectionResetError()
    run = meter.run("a")
    with pytest.raises(ConnectionResetError) as raised, run.model_call("openai", "m") as call:
        list(call.stream(chunks(error)))
    assert raised.value is error
    assert sent.run(run).calls[0]["stop_reason"] == "error"
    assert run.usage[:4] == (None, None, 0, 1)


def test_leaving_the_loop_early_gives_an_unreported_call(meter, sent):
    with meter.run("a") as run, run.model_call("openai", "m") as call:
        for _ in call.stream(chunks()):
            break
    seen = sent.run(run)
    assert seen.calls[0]["sequence"] < seen.end["sequence"]
    assert seen.calls[0]["stop_reason"] == "cancelled"
    assert run.usage[:4] == (None, None, 0, 1)


async def test_a_task_cancelled_after_three_chunks_gives_an_unreported_call(meter, sent):
    paused = asyncio.Event()
    run = meter.run("a")

    async def answer():
        async with run, run.model_call("openai", "m") as call:
            async for _ in call.stream(async_chunks(paused)):
                pass

    task = asyncio.create_task(answer())
    await paused.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    seen = sent.run(run)
    assert seen.calls[0]["stop_reason"] == seen.end["execution_status"] == "cancelled"
    assert run.usage[:4] == (None, None, 0, 1)


async def test_closing_closes_the_source(meter):
    source, async_source = chunks(), async_chunks()
    call = meter.run("a").model_call("openai", "m")
    with call.stream(source) as stream:
        next(stream)
    async with call.stream(async_source) as stream:
        await anext(stream)
    assert inspect.getgeneratorstate(source) == inspect.GEN_CLOSED
    assert async_source.ag_frame is None


def test_a_stream_that_outlives_its_blocks_counts(meter, sent):
    with meter.run("a") as run, run.model_call("openai", "gpt-4o") as call:
        stream = call.stream(chunks())
    assert run.usage.usage_status == "unavailable"
    assert list(stream) == CHUNKS
    assert run.usage[:4] == (10, 3, 1, 0)
    assert sent.run(run).is_whole


@pytest.mark.parametrize("dropped", [True, False])
def test_a_stream_that_is_never_finished_ends_when_dropped_or_at_close(meter, sent, dropped):
    with meter.run("a") as run, run.model_call("openai", "gpt-4o") as call:
        stream = call.stream(chunks())
    if dropped:
        del stream
        meter.flush()
    else:
        meter.close()
    assert [call["stop_reason"] for call in Seen(sent.values).runs[run.key].calls] == ["cancelled"]
