"""Locking a batch's turns, and loading what the fold needs to know of them."""

from collections import defaultdict

from runmeter.contract.wire import Segment
from runmeter.sinks.database import Connection
from runmeter.sinks.tables import RUNS, TURNS, call_from_row
from runmeter.sql import query
from runmeter.stream_processors.decode import Batch
from runmeter.stream_processors.fold.batch import Stored, root_key_of
from runmeter.stream_processors.fold.events import Contents, sequences_of
from runmeter.stream_processors.fold.state import RunState
from runmeter.stream_processors.fold.steps import unpack_steps

# Given a batch of many keys, the planner would read whole tables until they are very large.
_BY_KEY = """
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_hashjoin = off;
    SET LOCAL enable_mergejoin = off
"""


async def lock_and_load(connection: Connection, batch: Batch) -> Stored:
    segments = [segment for _, record in batch.records for segment in record["segments"]]
    if not segments:
        return Stored()
    starts_ms = {root_key_of(segment): segment["root_started_at_ms"] for segment in segments}
    run_keys = {segment["run_key"] for segment in segments}
    run_keys.update(segment["parent"]["run_key"] for segment in segments if "parent" in segment)

    await connection.execute(_BY_KEY)
    turns = await TURNS.load(connection, starts_ms)
    runs = await RUNS.load(connection, run_keys.union(starts_ms))
    absent = {key: start_ms for key, start_ms in starts_ms.items() if key not in turns}
    return Stored(
        turns=turns,
        runs=runs,
        contents=await _repeated_contents(connection, segments, runs),
        filled_slots=await _filled_slots(connection, segments, runs),
        deleted_turns=await deleted_turns(connection, absent),
    )


async def deleted_turns(connection: Connection, starts_ms: dict[str, int]) -> set[str]:
    """Those of these absent turns that were pruned or forgotten."""
    if not starts_ms:
        return set()
    [(pruned_ms, forgotten)] = await connection.fetch(query("deletions"), list(starts_ms))
    return {key for key, start_ms in starts_ms.items() if start_ms <= pruned_ms}.union(forgotten)


async def _repeated_contents(
    connection: Connection, segments: list[Segment], runs: dict[str, RunState]
) -> dict[str, Contents]:
    """Stored events are read only where a sequence may have arrived before."""
    doubtful = defaultdict(list)
    for segment in segments:
        if run := runs.get(segment["run_key"]):
            for sequence in sequences_of(segment):
                if sequence <= run.last_sequence:
                    doubtful[run.run_key].append(sequence)
    if not doubtful:
        return {}
    ranges = list(doubtful), list(map(min, doubtful.values())), list(map(max, doubtful.values()))
    contents: dict[str, Contents] = {run_key: {} for run_key in doubtful}
    for run_key, packed in await connection.fetch(query("steps_in_ranges"), *ranges):
        contents[run_key].update({step[0]: step for step in unpack_steps(packed)})
    for row in await connection.fetch(query("calls_in_ranges"), *ranges):
        contents[row["run_key"]][row["sequence"]] = call_from_row(row)
    return contents


async def _filled_slots(
    connection: Connection, segments: list[Segment], runs: dict[str, RunState]
) -> set[tuple[str, int]]:
    links = {
        (link["root_key"], link["run_key"], link["slot"])
        for segment in segments
        if (link := segment.get("parent")) and "slot" in link and link["run_key"] in runs
    }
    if not links:
        return set()
    rows = await connection.fetch(query("filled_slots"), *zip(*links, strict=True))
    return {(parent_key, slot) for parent_key, slot in rows}
