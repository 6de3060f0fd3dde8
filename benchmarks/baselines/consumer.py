"""A hand-written consumer: aiokafka, pydantic, one event a record, batched idempotent upserts."""

import asyncio
import os
from pathlib import Path

import asyncpg
from aiokafka import AIOKafkaConsumer
from pydantic import BaseModel, NonNegativeInt

from benchmarks.workload import MODELS

BATCH_EVENTS = 10_000
_STORE_BATCH = Path(__file__).with_name("consumer_batch.sql").read_text()
_PRICES = {(model.provider, model.name): model for model in MODELS}


class Event(BaseModel):
    run_key: str
    sequence: NonNegativeInt
    type: str
    iteration: NonNegativeInt = 0
    at_ms: NonNegativeInt
    agent: str
    customer: str
    user_id: str | None = None
    session_id: str | None = None
    provider: str | None = None
    model: str | None = None
    duration_ms: NonNegativeInt = 0
    input_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 0
    cache_read_tokens: NonNegativeInt = 0


def cost_pico_usd(event: Event) -> int:
    if event.provider is None or event.model is None:
        return 0
    price = _PRICES[event.provider, event.model]
    return (
        (event.input_tokens - event.cache_read_tokens) * price.input_rate
        + event.cache_read_tokens * price.cache_read_rate
        + event.output_tokens * price.output_rate
    )


async def consume() -> None:
    database = await asyncpg.connect(
        os.environ["RUNMETER_DATABASE_URL"], server_settings={"work_mem": "64MB", "jit": "off"}
    )
    async with AIOKafkaConsumer(
        os.environ["RUNMETER_TOPIC"],
        bootstrap_servers=os.environ["RUNMETER_URL"].removeprefix("kafka://"),
        group_id=os.environ["RUNMETER_GROUP"],
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        # It is frozen while its topic is filled.
        session_timeout_ms=120_000,
        request_timeout_ms=150_000,
    ) as consumer:
        while True:
            fetched = await consumer.getmany(timeout_ms=1000, max_records=BATCH_EVENTS)
            # By identity, as a batch may hold an event twice.
            rows = {}
            for records in fetched.values():
                for record in records:
                    event = Event.model_validate_json(record.value)
                    row = (*vars(event).values(), cost_pico_usd(event))
                    rows[event.run_key, event.sequence] = row
            if rows:
                await database.execute(_STORE_BATCH, list(rows.values()))
                await consumer.commit()


if __name__ == "__main__":
    asyncio.run(consume())
