"""The agents' own account of what they did, against what Kafka took and the views say."""

import json
from collections import defaultdict

from tests.chaos.auditor.views import TOKENS

# Far above a busy machine's hiccups, and below the length of an outage.
LONGEST_CALL_S = 2
_SERIES = ("session_id", "job_id")


def check_agents(evidence, accepted, findings):
    """`accepted`: the runs as Kafka took them. Returns each run's entry, with its `steps`."""
    entries = {}
    for agent, journal in evidence.journals.items():
        # A killed agent's last line may be cut short.
        lines = [json.loads(line) for line in journal.split(b"\n")[:-1]]
        runs = {line["run"]: line for line in lines if "run" in line}
        for run in runs.values():
            run["steps"] = [
                ["started"],
                *(s for s in run["plan"] if s[0] not in ("child", "handoff")),
            ]
        entries |= runs
        for line in lines:
            findings.require("raised" not in line, "agents", agent, line)
            call_s = line.get("call_s", 0)
            findings.require(call_s < LONGEST_CALL_S, "agents", agent, "was blocked:", line)
            name = "ms: the longest that an agent spent in one call"
            findings.figures[name] = max(findings.figures[name], round(call_s * 1000))
        if agent not in evidence.killed:
            made = sum(len(run["steps"]) for run in runs.values())
            taken = sum(len(accepted[key].events) for key in runs if key in accepted)
            true = {"emitted": made, "dropped": made - taken, "bugs": 0}
            last = lines[-1] if lines else {}
            findings.require(true.items() <= last.items(), "agents", agent, last, "not", true)

    for key, run in accepted.items():
        # An agent can be killed between beginning a run and noting it.
        steps = entries[key]["steps"] if key in entries else [["started"]]
        for number, event in run.events.items():
            true = number < len(steps) and _is_as_planned(event, *steps[number])
            findings.require(true, "events in Kafka", key, number, event)
        if key in entries:
            true = _is_attributed(run, entries[key], entries[entries[key]["root"]])
            findings.require(true, "attribution in Kafka", entries[key], run.header)
    return entries


def _is_attributed(run, entry, root):
    parent = run.header.get("parent", {}).get("run_key")
    true = (run.root, parent, run.header["agent"]) == (
        entry["root"],
        entry["parent"],
        entry["agent"],
    )
    true &= run.header.get("customer") == root["customer"]
    start = run.events.get(0)
    return true and (not start or all(start.says.get(n) == root[n] for n in _SERIES))


def _is_as_planned(event, kind, model=None, usage=None):
    if kind != "model_finished" or event.type != kind:
        return event.type == kind
    said = {name: event.says[name] for name in TOKENS if name in event.says}
    return (event.says["model"], said) == (model, usage)


async def check_completeness(entries, stored, database, findings):
    """No gap count exceeds the truth, and nothing that lacks an event is complete or has a cost."""
    absent = defaultdict(list)
    lacking_turns, uncosted_turns = set(), set()
    children = defaultdict(int)
    for entry in entries.values():
        children[entry["parent"]] += 1
    for key, entry in entries.items():
        events = stored[key].events if key in stored else ()
        absent[key] = [
            step[0] for number, step in enumerate(entry["steps"]) if number not in events
        ]
        unborn = len(entry["plan"]) + 1 - len(entry["steps"]) - children[key]
        if absent[key] or unborn:
            lacking_turns.add(entry["root"])
        if "model_finished" in absent[key] or unborn:
            uncosted_turns.add(entry["root"])

    for row in await database.fetch("TABLE runmeter.run_summaries"):
        key, missing = row["run_key"], absent[row["run_key"]]
        true = (row["trace_status"] == "complete") == (not missing)
        true &= row["cost_micro_usd"] is None or "model_finished" not in missing
        # Behind the last event that arrived, a loss can be known only in part.
        if key in stored and len(entries[key]["steps"]) - 1 in stored[key].events:
            true &= row["gap_count"] == len(missing)
        true &= row["gap_count"] <= len(missing)
        findings.require(true, "completeness of runs", dict(row), "lacks", missing)
        findings.figures["finished runs that lack events, and say so"] += bool(missing)
    turns = "SELECT id, trace_status, cost_micro_usd FROM runmeter.agent_usage_turns"
    for key, trace_status, cost in await database.fetch(turns):
        true = (trace_status == "complete") == (key in entries and key not in lacking_turns)
        true &= cost is None or key not in uncosted_turns
        findings.require(true, "completeness of turns", key, trace_status, cost)
        findings.figures["turns that lack events or runs, and say so"] += key in lacking_turns
