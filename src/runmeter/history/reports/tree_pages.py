"""Reading a turn's tree. A page is a part of its outline, so children keep their place."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, tzinfo
from itertools import takewhile
from typing import Any

from runmeter.contract.limits import KEY_PATTERN, MAX_SEQUENCE
from runmeter.formats import counted
from runmeter.history.reports.outline import Line, outline
from runmeter.history.reports.selection import decoded
from runmeter.history.reports.tree import CallInfo, ChargeInfo, RunInfo, StepInfo, TurnTree
from runmeter.history.reports.turns import Turn, ending_text, known_cost
from runmeter.periods import InvalidQuery
from runmeter.sinks.database import Connection
from runmeter.sinks.migrations import require_current_schema
from runmeter.sql import query

# The last line that was shown: a run, and 0 for its own line, a step's sequence, or minus a
# charge's number.
_CURSOR = re.compile(r"([\w-]{1,64})\.(-?\d{1,9})", re.ASCII)
_NOT_A_CURSOR = "That is not the cursor of a page of this turn."

_Place = tuple[str, int]


async def read_turn(
    connection: Connection,
    key: str,
    *,
    zone: tzinfo = UTC,
    limit: int | None = None,
    after: str | None = None,
) -> TurnTree | None:
    """The turn that has this run, or None. `limit` bounds a page's runs, steps and charges."""
    if limit is not None and limit < 2:
        raise InvalidQuery("A page must hold at least a run and a step.")
    await require_current_schema(connection)
    if not (isinstance(key, str) and re.fullmatch(KEY_PATTERN, key)):
        return None
    sql = query("report_turns").format(chosen=query("report_turn_of_run"), order="id", limit=1)
    turn = await connection.fetchrow(sql, key)
    if turn is None:
        return None
    rows = await connection.fetch(query("report_runs_of_turn"), turn["turn_id"])
    runs = _runs(_in_tree_order(rows, turn["id"]), set(turn["abandoned_keys"]))
    tree, place = TurnTree(Turn.from_row(turn, zone), runs, None), _place_of(after, runs)
    charged = {row["run_key"] for row in rows if row["charges"]}
    await _fill(connection, runs, _wanted(runs, charged, place, limit or MAX_SEQUENCE), charged)
    return _page(tree, place, limit or MAX_SEQUENCE) if limit or place else tree


def _in_tree_order(rows: list[Any], root_key: str) -> list[tuple[Any, int]]:
    """Each run with its depth. Runs whose line to the root is lost hang under the root, last."""
    children = defaultdict(list)
    for row in rows:
        children[row["parent_key"]].append(row)
    tops = sorted(rows, key=lambda row: (row["run_key"] != root_key, row["parent_key"] is not None))
    placed: dict[str, tuple[Any, int]] = {}
    # A stack, because a chain of children may be deeper than Python can recurse.
    stack = [(row, int(row["run_key"] != root_key)) for row in reversed(tops)]
    while stack:
        row, depth = stack.pop()
        if row["run_key"] not in placed:
            placed[row["run_key"]] = row, depth
            stack += ((child, depth + 1) for child in reversed(children[row["run_key"]]))
    return list(placed.values())


def _runs(placed: list[tuple[Any, int]], abandoned: set[str]) -> list[RunInfo]:
    """Made from the last to the first, so that each branch is summed before its parent."""
    runs: list[RunInfo] = []
    branches: list[RunInfo] = []
    for row, depth in reversed(placed):
        children = []
        while branches and branches[-1].depth > depth:
            children.append(branches.pop())
        runs.append(_run(row, depth, children, abandoned=row["run_key"] in abandoned))
        branches.append(runs[-1])
    return runs[::-1]


def _place_of(cursor: str | None, runs: list[RunInfo]) -> _Place | None:
    if not cursor:
        return None
    match = _CURSOR.fullmatch(cursor)
    if not (match and any(run.key == match[1] for run in runs)):
        raise InvalidQuery(_NOT_A_CURSOR)
    return match[1], int(match[2])


def _wanted(
    runs: list[RunInfo], charged: set[str], place: _Place | None, limit: int
) -> dict[str, tuple[int, int]]:
    """Of each run that the page may reach: after which step to read, and how many."""
    most = min(limit + 2, MAX_SEQUENCE)
    if place is None:
        return {run.key: (0, most) for run in runs[:limit]}
    index = next(index for index, run in enumerate(runs) if run.key == place[0])
    current, later = runs[index], runs[index + 1 :]
    descendants = sum(1 for _ in takewhile(lambda run: run.depth > current.depth, later))
    wanted = {run.key: (0, most) for run in later[: descendants + limit]}
    # Where steps mix with children or charges, only all of them tell which come after the place.
    depth = current.depth + 1
    for run in reversed(runs[: index + 1]):
        if run.depth < depth:
            wanted[run.key], depth = (0, MAX_SEQUENCE), run.depth
    if not (current.has_children or current.key in charged):
        wanted[current.key] = max(place[1] - 1, 0), most
    return wanted


async def _fill(
    connection: Connection,
    runs: list[RunInfo],
    wanted: dict[str, tuple[int, int]],
    charged: set[str],
) -> None:
    by_key = {run.key: run for run in runs}
    previous = {key: after for key, (after, _) in wanted.items()}
    bounds = zip(*wanted.values(), strict=True)
    for row in await connection.fetch(query("report_steps_of_runs"), list(wanted), *bounds):
        by_key[row["run_key"]].steps.append(_step(row, previous[row["run_key"]]))
        previous[row["run_key"]] = row["sequence"]
    if keys := [key for key in wanted if key in charged]:
        mosts = [wanted[key][1] for key in keys]
        for row in await connection.fetch(query("report_charges_of_runs"), keys, mosts):
            by_key[row["run_key"]].charges.append(ChargeInfo(**_values(ChargeInfo, row)))


def _page(tree: TurnTree, place: _Place | None, room: int) -> TurnTree:
    """A run is on each page that has a line of it."""
    shown: dict[str, RunInfo] = {}
    more = None
    for line in _lines_after(tree, place):
        run = line.run
        room -= (run.key not in shown) + (not line.is_run)
        if room < 0:
            more = "{}.{}".format(*place or ())
            break
        if run.key not in shown:
            shown[run.key] = replace(run, steps=[], charges=[])
        if line.step:
            shown[run.key].steps.append(line.step)
        elif line.charge:
            shown[run.key].charges.append(line.charge)
        place = _place(line)
    return TurnTree(tree.turn, [shown[run.key] for run in tree.runs if run.key in shown], more)


def _lines_after(tree: TurnTree, place: _Place | None) -> Iterator[Line]:
    lines = (line for line in outline(tree) if not line.problem)
    if place and place not in map(_place, lines):
        raise InvalidQuery(_NOT_A_CURSOR)
    return lines


def _place(line: Line) -> _Place:
    return (
        line.run.key,
        line.step.sequence if line.step else -line.charge.number if line.charge else 0,
    )


def _run(row: Any, depth: int, children: list[RunInfo], *, abandoned: bool) -> RunInfo:
    costs = [known_cost(row), *(child.branch_cost_pico_usd for child in children)]
    is_at_work = row["finished_at_ms"] is None and not abandoned and not row["gap_count"]
    return RunInfo(
        key=row["run_key"],
        parent_key=row["parent_key"],
        depth=depth,
        service=decoded(row["service"]),
        agent=decoded(row["agent"]),
        started_at_ms=row["started_at_ms"],
        last_event_at_ms=row["last_event_at_ms"],
        finished_at_ms=row["finished_at_ms"],
        outcome=row["outcome"],
        ending=ending_text(row, abandoned=abandoned),
        calls=row["expected_calls"],
        cost_status=row["cost_status"],
        known_cost_pico_usd=known_cost(row),
        problems=_problems(row, abandoned=abandoned),
        branch_cost_pico_usd=None if set(costs) == {None} else sum(filter(None, costs)),
        is_branch_cost_known=row["cost_status"] == "known"
        and row["arrived_children"] >= (row["children"] or 0)
        and all(child.is_branch_cost_known for child in children),
        has_children=bool(children),
        running_calls=row["expected_calls"] - row["calls"] if is_at_work else 0,
    )


def _problems(run: Any, *, abandoned: bool) -> list[str]:
    if not run["events"]:
        return ["none of this run's events arrived"]
    problems = []
    if run["started_at_ms"] is None:
        problems.append("its start is missing")
    if abandoned:
        problems.append("its process stopped before it ended")
    elif run["finished_at_ms"] is None:
        problems.append("its end has not arrived")
    elif (calls := run["expected_calls"] - run["calls"]) > 0:
        problems.append(f"{counted(calls, 'model call')} never arrived")
    if (charges := run["expected_charges"] - run["charges"]) > 0:
        problems.append(f"{counted(charges, 'charge')} never arrived")
    if (children := (run["children"] or 0) - run["arrived_children"]) > 0:
        problems.append(f"{counted(children, 'child', 'children')} never arrived")
    if run["conflicted"]:
        problems.append("an event came twice with different contents")
    return problems


def _step(row: Any, previous: int) -> StepInfo:
    call = None if row["provider"] is None else CallInfo(**_values(CallInfo, row))
    missing = row["sequence"] - previous - 1
    return StepInfo(row["sequence"], row["type"], row["iteration"], row["at_ms"], missing, call)


def _values(kind: type[CallInfo | ChargeInfo], row: Any) -> dict[str, Any]:
    values = {name: row[name] for name in kind.__annotations__}
    for name in ("cost_pico_usd", "known_cost_pico_usd"):
        values[name] = None if row[name] is None else int(row[name])
    return values | {"units": json.loads(row["units"]) if row["units"] else {}}
