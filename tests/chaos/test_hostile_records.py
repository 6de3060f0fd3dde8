"""Records that are built to exhaust a worker, which runs under a cap on its memory."""

import resource

import pytest
from aiokafka import AIOKafkaProducer

from tests import wire
from tests.support import create_topic, eventually

MB = 2**20
CAP_BYTES = 256 * MB
RECORD_BYTES = 512 * 1024

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")


def filled(start, item, end):
    return start + item * ((RECORD_BYTES - len(start + end)) // len(item)) + end


def hostile_batches():
    """Each is a list of (reason, value)."""
    head = wire.record().partition(b'"segments"')[0] + b'"segments":'
    yield [
        ("not_json", filled(b"", b"[", b"")),
        ("not_json", filled(b"", b'{"a":', b"")),
        ("not_json", b"[" * 200_000 + b"]" * 200_000),
        ("missing_field", filled(head + b"[", b"{},", b"{}]}")),
        ("wrong_type", filled(head + b"[", b"[[[[[[[[]]]]]]]],", b"[]]}")),
        ("not_json", filled(b'{"version":', b"9", b"}")),
        ("too_large", bytes(RECORD_BYTES + 1)),
    ]
    yield [("too_large", bytes(CAP_BYTES))]
    yield [("not_json", bytes(RECORD_BYTES))] * (CAP_BYTES // RECORD_BYTES)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
async def test_a_capped_worker_lists_them_and_stores_what_follows(
    codec, kafka, settings, start_worker, rows
):
    # Somebody else's topic, which has none of our settings and takes larger batches.
    topic = f"{settings.topic}_foreign"
    create_topic(kafka.url, topic, partitions=1, configs={"max.message.bytes": str(32 * MB)})
    worker = start_worker("--topic", topic)
    resource.prlimit(worker.pid, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))

    reasons = []
    options = {"max_batch_size": 2 * CAP_BYTES, "max_request_size": 2 * CAP_BYTES}
    async with AIOKafkaProducer(
        bootstrap_servers=settings.kafka_servers, compression_type=codec, **options
    ) as producer:
        for records in hostile_batches():
            batch = producer.create_batch()
            for reason, value in records:
                assert batch.append(key=None, value=value, timestamp=None)
                reasons.append(reason)
            await (await producer.send_batch(batch, topic, partition=0))
        await producer.send_and_wait(topic, wire.record(wire.run()))

    eventually(lambda: worker.poll() is not None or rows("TABLE runmeter.run_summaries"))
    assert worker.poll() is None
    listed = rows('SELECT reason FROM runmeter.rejects ORDER BY "offset"')
    assert [row["reason"] for row in listed] == reasons


async def test_a_capped_worker_stores_a_backlog_of_the_shortest_runs_and_calls(
    kafka, settings, start_worker, rows
):
    """They take a hundred times their bytes."""

    def record_of(segments):
        return wire.record(segments=list(segments)).replace(b" ", b"")

    now_ms, runs, calls = wire.now_ms(), 8000, 16_000
    values = [record_of([f"{n}-{m:x}", now_ms, ""] for m in range(runs)) for n in range(16)]
    shortest = [[number, 0, 0, 0, 1, "p", "m"] for number in range(1, calls + 1)]
    values += [record_of([[f"{n}", now_ms, "", None, [], shortest]]) for n in range(16)]
    async with AIOKafkaProducer(bootstrap_servers=settings.kafka_servers) as producer:
        for number, value in enumerate(values):
            await producer.send_and_wait(settings.topic, value, partition=number % 3)
    worker = start_worker()
    resource.prlimit(worker.pid, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))

    def stored():
        return tuple(rows("SELECT count(*), sum(calls) FROM runmeter.runs")[0].values())

    eventually(lambda: worker.poll() is not None or stored() == (16 * runs + 16, 16 * calls))
    assert worker.poll() is None
