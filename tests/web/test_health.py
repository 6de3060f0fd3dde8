"""Health says what `runmeter status` says."""

import json

from fastapi.testclient import TestClient

from runmeter import Meter
from runmeter.web import Access, create_app
from tests import wire
from tests.reports.usage import HOUR_MS
from tests.web.test_pages import text_of

STOPPED_WORKER = """
    INSERT INTO runmeter.stored_offsets
        (topic, topic_id, partition, stored, end_offset, checked_at_ms)
    VALUES ($1, '', 0, '{}', 0, runmeter.now_ms() - 600000)
"""


def test_with_the_worker_stopped_it_counts_the_records_that_wait(
    store, cli, kafka_env, settings, database_url
):
    store(wire.run(wire.usage(1, 1, "new"), at_ms=wire.now_ms() - 2 * HOUR_MS))
    with Meter(settings.url, topic=settings.topic) as meter, meter.run("waiting"):
        pass
    printed = json.loads(cli("status", "--format=json", env=kafka_env).stdout)
    with TestClient(create_app(database_url, Access(), settings), "http://localhost") as client:

        def findings():
            return client.get("/api/health").json()["findings"]

        # A page does not wait long for Kafka, and a busy machine can be slower than that.
        found = next(each for each in iter(findings, None) if "answered" not in each[0]["detail"])
    assert [(f["check"], f["ok"], f["detail"]) for f in found] == [
        (row["check"], row["status"] != "trouble", row["detail"]) for row in printed
    ]
    details = {finding["check"]: finding["detail"] for finding in found}
    assert details["missing prices"] == "none"
    assert int(details["lag"].split()[1]) > 0


def test_a_lag_that_nobody_has_measured_is_unknown(client, rows):
    rows(STOPPED_WORKER, "events")
    page = client.get("/health")
    assert "? Lag events: unknown, because no worker has looked lately" in text_of(page)
    assert "Needs attention: worker" in text_of(page)


def test_no_figure_passes_for_up_to_date_while_the_worker_is_stopped(store, client, rows, cli):
    store(wire.run(wire.usage(1, 1)))
    paths, note = ("/", "/runs", "/why", "/compare", "/budgets"), "The worker is behind or stopped"
    assert not any(note in client.get(path).text for path in paths)
    rows(STOPPED_WORKER, "events")
    assert [client.get(path).text.count(note) for path in paths] == [1] * len(paths)
    for command in ("report", "budgets"):
        printed = cli(command)
        assert note in printed.stdout + printed.stderr
