"""Reported loss against real loss, layer by layer."""

from collections import Counter
from typing import NamedTuple

from tests.chaos.auditor.evidence import POISON_KEY, distinct, event_count, events_of
from tests.published import by_name

# Three heartbeats, and time for the workers to look again.
_SILENT_AFTER_S = 90 + 30
_TRACES = """
    SELECT run_key, sequence FROM graveyard.hidden_events
    UNION ALL SELECT run_key, sequence FROM runmeter.run_steps
    UNION ALL SELECT run_key, 0 FROM runmeter.runs WHERE started_at_ms IS NOT NULL
    UNION ALL SELECT run_key, -number FROM runmeter.agent_charges
    UNION ALL SELECT id, last_number FROM runmeter.producer_ledger
    UNION ALL SELECT id, generate_series(lower(numbers), upper(numbers) - 1)
    FROM runmeter.producer_ledger, unnest(record_numbers) AS numbers
"""


class Sorted(NamedTuple):
    """Parsed records: all that Kafka accepted, and those that must be in the database."""

    accepted: list
    due: list


async def check_kafka(lives, database, findings):
    """A record is excused only by a gap, and a gap may cover only what Kafka no longer has.

    The other checks then prove that exactly the excused records are absent.
    """
    counted, unknown_from = await _kafka_gaps(lives, database, findings)
    stored = set(map(tuple, await database.fetch(_TRACES))) if unknown_from else ()
    records, due_rejects, doubtful_rejects = Sorted([], []), [], []
    for number, life in enumerate(lives):
        never_read = {(partition, n) for partition, span in life.never_read for n in span}
        for partition, log in life.records.items():
            for offset, (key, value) in enumerate(log):
                place = number, partition, offset
                unknown = offset >= unknown_from.get((number, partition), len(log))
                excused = unknown or place in counted
                if place[1:] in never_read:
                    findings.require(excused, "loss in Kafka", "no gap covers the unread", place)
                findings.figures["records that Kafka accepted"] += 1
                if key.startswith(POISON_KEY):
                    reject = key[len(POISON_KEY) :].decode(), partition, offset, len(value or b"")
                    if place not in counted:
                        (doubtful_rejects if unknown else due_rejects).append(reject)
                    continue
                records.accepted.append(record := by_name(value))
                # In a stretch that is marked unknown, either all of a record is stored or none.
                if not excused or (unknown and _shows_in(stored, record)):
                    records.due.append(record)
                elif unknown:
                    findings.figures["records lost with a topic, marked unknown"] += 1
    rows = await database.fetch('SELECT reason, partition, "offset", bytes FROM runmeter.rejects')
    rejects = Counter(map(tuple, rows)) - (Counter(doubtful_rejects) - Counter(due_rejects))
    findings.compare("rejects", rejects, due_rejects)
    findings.figures["records deleted unread, counted"] = len(counted)
    findings.figures["poison records listed"] = len(rows)
    return records


def _shows_in(stored, record):
    traces = [(segment["run_key"], number) for segment, number, *_ in events_of(record)]
    return not stored.isdisjoint([*traces, (record["producer"], record["number"])])


async def _kafka_gaps(lives, database, findings):
    counted, unknown_from = set(), {}
    for gap in await database.fetch("SELECT * FROM runmeter.gaps WHERE layer = 'kafka'"):
        number = sum(life.born_at < gap["seen_at"].timestamp() for life in lives) - 1
        partition, first, last = gap["partition"], gap["first_offset"], gap["last_offset"]
        if gap["reason"] == "topic_recreated":
            true = number > 0 and gap["missing"] is None
            unknown_from[number - 1, partition] = first
        elif true := gap["reason"] == "deleted_unread":
            # A worker that is behind may note it only once the topic has been recreated.
            while number and last >= lives[number].deleted_before[partition]:
                number -= 1
            places = {(number, partition, offset) for offset in range(first, last + 1)}
            true = last < lives[number].deleted_before[partition] and not places & counted
            true &= gap["missing"] == len(places)
            counted |= places
        findings.require(true, "loss in Kafka", "a false gap:", dict(gap))
    return counted, unknown_from


async def check_producers(records, settled_at, database, findings):
    """The events of a deleted turn are received too, though only their cost is kept."""
    received = Counter()
    for record in distinct(records.due):
        received[record["producer"]] += event_count(record)
    findings.figures["events stored once"] = received.total()
    latest = {r["producer"]: r for r in sorted(records.due, key=lambda record: record["number"])}
    sent = Counter()
    for record in distinct(records.accepted):
        producer = record["producer"]
        if producer in latest and record["number"] <= latest[producer]["number"]:
            sent[producer] += event_count(record)
        else:
            tail = "events lost in Kafka after their producer's last stored record"
            findings.figures[tail] += event_count(record)

    ledger, gaps = [], []
    for producer, record in latest.items():
        dropped, lost = record["dropped"], sent[producer] - received[producer]
        emitted = sent[producer] + dropped
        ledger.append((producer, record["closed"], emitted, received[producer], dropped, lost))
        gaps += [(producer, *gap) for gap in (("dropped", dropped), ("lost", lost)) if gap[1]]
        findings.figures["events dropped by producers, counted"] += dropped
        findings.figures["events sent and not stored, counted"] += lost
    rows = await database.fetch("TABLE runmeter.producers")
    names = "id", "closed", "emitted", "received", "dropped", "lost"
    findings.compare("producers", [tuple(row[name] for name in names) for row in rows], ledger)

    found = await database.fetch(
        "SELECT producer, reason, missing FROM runmeter.gaps WHERE layer = 'producer'"
    )
    silent = {gap["producer"] for gap in found if gap[1:] == ("silent", None)}
    findings.compare("loss at producers", [tuple(g) for g in found if g[1] != "silent"], gaps)
    findings.figures["producers that never closed, marked silent"] = len(silent)
    gone = set()
    for row in rows:
        quiet_s = settled_at - row["last_seen_at"].timestamp()
        # A receiver is always parked, so one that is killed leaves no gap.
        at_rest = row["closed"] or latest.get(row["id"], {}).get("parked")
        long_silent = not at_rest and quiet_s > _SILENT_AFTER_S
        if long_silent or at_rest:
            gone.add(row["id"])
            true = (row["id"] in silent) == long_silent
            findings.require(true, "loss at producers", "wrongly silent, or not:", dict(row))
    return gone


async def check_runs(runs, results_without_a_call, gone_producers, database, findings):
    gaps = [(None, "missing_call", None)] * results_without_a_call
    for run in runs:
        if not run.header:
            gaps.append((run.key, "missing_run", None))
        elif run.known_missing:
            gaps.append((run.key, "missing_events", run.known_missing))
        if run.missing_children:
            gaps.append((run.key, "missing_children", None))
        if not run.end and run.producer in gone_producers:
            gaps.append((run.key, "abandoned", None))
    # A producer that was killed a moment ago may or may not have been given up on yet.
    found = await database.fetch(
        "SELECT run_key, reason, missing FROM runmeter.gaps"
        " WHERE layer = 'run' AND (reason <> 'abandoned' OR producer = ANY($1))",
        gone_producers,
    )
    findings.compare("loss in runs", map(tuple, found), gaps)
    findings.figures["gaps in runs"] = len(gaps)
