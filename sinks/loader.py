"""Locking a batch's turns, and loading what the fold needs to know of them."""

from collections import defaultdict
from collections.abc import Collection

from runmeter.contract.wire import Parent
from runmeter.sinks.database import Connection
from runmeter.sinks.tables import RUNS, TURNS, as_words
from runmeter.sql import query
from runmeter.stream_processors.batch import Arrival
from runmeter.stream_processors.fold.events import Contents, sequences_of
from runmeter.stream_processors.fold.rows import call_from_row, unpack_steps
from runmeter.stream_processors.fold.state import RunState
from runmeter.stream_processors.fold.turns import Deletions, Stored

# Given a batch of many keys, the planner would read whole tables until they are very large.
_BY_KEY = """
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_hashjoin = off;
    SET LOCAL enable_mergejoin = off
"""


async def lock_and_load(connection: Connection, arrivals: Collection[Arrival]) -> Stored:
    if not arrivals:
        return Stored()
    root_keys = {arrival.root_key for arrival in arrivals}
    children = [(arrival.run_key, arrival.parent) for arrival in arrivals if arrival.parent]
    run_keys = root_keys.union(*((key, link["run_key"]) for key, link in children))

    await connection.execute(_BY_KEY)
    turns = await TURNS.load(connection, root_keys)
    runs = await RUNS.load(connection, run_keys)
    return Stored(
        turns=turns,
        runs=runs,
        contents=await _repeated_contents(connection, arrivals, runs),
        filled_slots=await _filled_slots(connection, [link for _, link in children], runs),
        deletions=await deletions_among(connection, root_keys - turns.keys()),
    )


async def deletions_among(connection: Connection, root_keys: Collection[str]) -> Deletions:
    if not root_keys:
        return Deletions()
    [(pruned_ms, tombstones)] = await connection.fetch(query("deletions"), as_words(root_keys))
    return Deletions(pruned_ms, frozenset(tombstones))


async def _repeated_contents(
    connection: Connection, arrivals: Collection[Arrival], runs: dict[str, RunState]
) -> dict[str, Contents]:
    """Stored events are read only where a sequence may have arrived before."""
    doubtful = defaultdict(list)
    for arrival in arrivals:
        if run := runs.get(arrival.run_key):
            for segment, _ in arrival.segments:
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
    connection: Connection, links: list[Parent], runs: dict[str, RunState]
) -> set[tuple[str, int]]:
    wanted = {
        (link["root_key"], link["run_key"], link["slot"])
        for link in links
        if "slot" in link and link["run_key"] in runs
    }
    if not wanted:
        return set()
    rows = await connection.fetch(query("filled_slots"), *zip(*wanted, strict=True))
    return {(parent_key, slot) for parent_key, slot in rows}
