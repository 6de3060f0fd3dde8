"""Meter a streaming endpoint. It needs OPENAI_API_KEY.

runmeter dev -- uvicorn --app-dir examples fastapi_stream:app
curl -N 'localhost:8000/answer?question=Hello'

If the reader disconnects, the run ends as cancelled. The provider reports usage only at the end
of a stream, so that call is stored with unknown tokens and cost.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI

from runmeter import Meter

meter = Meter(service="support-bot")
client = meter.instrument(AsyncOpenAI())


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with meter, client:
        yield


app = FastAPI(lifespan=lifespan)


@app.get("/answer")
async def answer(question: str) -> StreamingResponse:
    async def words() -> AsyncIterator[str]:
        # The run is opened in here, because the endpoint returns before the stream begins.
        async with (
            meter.run("answer", customer="acme"),
            client.responses.stream(model="gpt-4o-mini", input=question) as events,
        ):
            async for event in events:
                if event.type == "response.output_text.delta":
                    yield event.delta

    return StreamingResponse(words(), media_type="text/plain")
