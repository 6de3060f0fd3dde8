"""A real Meter, through Kafka and the worker or straight to PostgreSQL."""

import asyncio
import logging
import time
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition

from runmeter import Conversation, Job, Meter, PriceSchedule, Usage
from tests.ingest.checks import everything_stored
from tests.support import eventually, fetch, run_sync

MARKER = "planted-marker"
PRICES = """version = 1
[prices."openai/gpt-4o"]
input_micro_usd_per_million = 2_500_000
output_micro_usd_per_million = 10_000_000
"""
RESPONSE = {
    "id": f"chatcmpl-{MARKER}",
    "object": "chat.completion",
    "model": "gpt-4o-2024-08-06",
    "choices": [
        {
            "finish_reason": "tool_calls",
            "message": {
                "content": MARKER,
                "tool_calls": [{"id": MARKER, "function": {"name": MARKER, "arguments": MARKER}}],
            },
        }
    ],
    "usage": {"prompt_tokens": 246, "completion_tokens": 100, "total_tokens": 346},
}
VIEWS = ("run_summaries", "run_steps", "agent_usage_calls", "agent_usage_turns", "spend", "rejects")


def run_agents(meter, at_ms):
    """Every kind of step and ending, at one fixed time. Returns the runs."""
    at = {"at_ms": at_ms}

    def call(run, *responses, model="gpt-4o", error=None):
        attempt = run.model_call("openai", model, **at)
        for response in responses:
            attempt.record(response)
        attempt.end(error, **at)

    triage = meter.run(
        "triage",
        customer="acme",
        user="a\0b",
        conversation=Conversation(platform="slack", thread_id="t-1"),
        job=Job(id="nightly"),
        labels={"team": "support"},
        **at,
    )
    call(triage, RESPONSE, RESPONSE)
    call(triage, RESPONSE)
    triage.tool_requested(**at)
    triage.tool_call(**at).end(**at)
    triage.tool_call(**at).end(KeyError(MARKER), **at)
    triage.context_compressed(**at)
    retry = triage.child("retry", **at)
    call(retry, error=RuntimeError(f"429 {MARKER}"))
    call(retry, Usage(input_tokens=100, output_tokens=10))
    retry.end(**at)
    unpriced = meter.run("unpriced", parent=triage.handoff(), **at)
    call(unpriced, Usage(input_tokens=5, output_tokens=5), model="unlisted")
    unpriced.end(**at)
    triage.verified(True)
    triage.end(**at)
    failed = meter.run("failed", **at)
    failed.end(ValueError(f"key sk-{MARKER}, prompt {MARKER}"), **at)
    assert meter.flush(60).status == "complete"
    return [triage, retry, unpriced, failed]


def views(url, runs):
    """Every row of every view, with each run's key replaced by its place."""
    found = {}
    for view in VIEWS:
        texts = [row["t"] for row in fetch(url, f"SELECT t::text FROM runmeter.{view} t")]
        for place, run in enumerate(runs):
            texts = [text.replace(run.key, f"run-{place}") for text in texts]
        found[view] = sorted(texts)
    return found


def test_kafka_and_direct_mode_give_the_same_rows(
    cli, kafka_env, settings, start_worker, rows, database_url, empty_database_url, tmp_path
):
    path = tmp_path / "prices.toml"
    path.write_text(PRICES)
    for env in kafka_env, {"RUNMETER_DATABASE_URL": empty_database_url}:
        assert cli("init", "--retention", "30d", "--prices", path, env=env).returncode == 0
    start_worker()
    prices, at_ms = PriceSchedule.load(path), int(time.time() * 1000)

    with Meter(kafka_env["RUNMETER_URL"], topic=settings.topic, prices=prices) as meter:
        through_kafka = run_agents(meter, at_ms)
    with Meter(empty_database_url, prices=prices) as meter:
        direct = run_agents(meter, at_ms)
    eventually(lambda: len(rows("SELECT FROM runmeter.run_summaries")) == 4)

    assert views(database_url, through_kafka) == views(empty_database_url, direct)
    assert len(rows("SELECT DISTINCT type FROM runmeter.run_steps")) == 9
    # One response recorded twice is one call; two calls with one response id are two.
    assert through_kafka[0].usage.cost_micro_usd == 2 * 1615
    for run in through_kafka:
        (summary,) = rows("SELECT * FROM runmeter.run_summaries WHERE run_key = $1", run.key)
        assert list(run.usage._asdict().items()) == list(summary.items())[-8:]


def test_no_content_reaches_a_topic_table_or_log(
    kafka_env, settings, start_worker, rows, database_url, caplog
):
    caplog.set_level(logging.DEBUG)
    worker = start_worker()
    with Meter(kafka_env["RUNMETER_URL"], topic=settings.topic) as meter:
        run_agents(meter, int(time.time() * 1000))
        with suppress(TimeoutError), meter.run("agent") as run, run.model_call("openai", "gpt-4o"):
            raise TimeoutError(MARKER)
    eventually(lambda: len(rows("SELECT FROM runmeter.run_summaries")) == 5)

    topic, tables = run_sync(topic_bytes(settings)).decode(), everything_stored(database_url)
    for place in topic, tables:
        assert "ValueError" in place
        assert "TimeoutError" in place
    for place in topic, tables, caplog.text, worker.log_path.read_text():
        assert MARKER not in place


async def topic_bytes(settings):
    async with AIOKafkaConsumer(bootstrap_servers=settings.kafka_servers) as consumer:
        partitions = [TopicPartition(settings.topic, number) for number in range(3)]
        consumer.assign(partitions)
        await consumer.seek_to_beginning()
        count = sum((await consumer.end_offsets(partitions)).values())
        records = [await asyncio.wait_for(consumer.getone(), 30) for _ in range(count)]
    return b"".join(record.key + record.value for record in records)
