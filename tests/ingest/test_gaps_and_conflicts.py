import copy

import pytest

from tests.ingest.checks import matches
from tests.wire import events, record, run, usage


async def test_lost_tool_steps_keep_the_cost_and_heal(store, summary):
    segment = run(usage(246, 100), tools=1)
    parts = events(segment)
    await store(record(*parts[:3], parts[5]))
    assert matches(summary(segment), gap_count=2, trace_status="incomplete", cost_micro_usd=1615)
    await store(record(*parts[3:5]))
    assert matches(summary(segment), gap_count=0, trace_status="complete", cost_micro_usd=1615)


async def test_a_lost_call_makes_the_cost_unknown(store, summary):
    segment = run(usage(246, 100), usage(1, 1))
    parts = events(segment)
    await store(record(*parts[:3], parts[5]))
    assert matches(summary(segment), gap_count=2, unreported_model_calls=1, cost_micro_usd=None)


async def test_a_call_that_outlives_its_run_is_awaited(store, summary):
    segment = run(usage(246, 100))
    segment["end"]["sequence"], segment["calls"][0]["sequence"] = 2, 3
    *early, late = events(segment)
    await store(record(*early))
    assert matches(summary(segment), gap_count=1, trace_status="incomplete", cost_micro_usd=None)
    await store(record(late))
    assert matches(summary(segment), gap_count=0, trace_status="complete", cost_micro_usd=1615)


async def test_a_call_begun_after_the_end_cannot_stand_in_for_a_lost_one(store, summary):
    segment = run(usage(1, 1), usage(246, 100))
    segment["end"] |= {"sequence": 3, "model_calls": 1}
    segment["steps"][1][0], segment["calls"][1]["sequence"] = 4, 5
    start, _, _, *rest = events(segment)
    await store(record(start, *rest))
    assert matches(summary(segment), unreported_model_calls=1, cost_status="unknown_usage")


CONFLICTS = {
    "start": (lambda s: s["start"].update(user_id="other"), 0, 1615),
    "customer": (lambda s: s.update(customer="other"), 0, 1615),
    "call": (lambda s: s["calls"][0].update(input_tokens=247), 2, None),
    "tool step": (lambda s: s["steps"][2].__setitem__(1, "tool_failed"), 4, 1615),
    "tool step for a call": (lambda s: s["steps"][2].__setitem__(1, "model_call"), 4, None),
    "end": (lambda s: s["end"].update(execution_status="failed"), 5, 1615),
    "second end": (lambda s: s["end"].update(sequence=6), 6, 1615),
}


@pytest.mark.parametrize("same_batch", [True, False])
@pytest.mark.parametrize("kind", CONFLICTS)
async def test_the_first_of_two_contents_stays(store, summary, turn, rows, kind, same_batch):
    change, sequence, cost = CONFLICTS[kind]
    first = run(usage(246, 100), tools=1, user_id="u")
    second = copy.deepcopy(first)
    change(second)
    if not same_batch:
        await store(record(first))
    for _ in range(2):
        await store(record(first), record(second))

    expected = {"trace_status": "incomplete", "input_tokens": 246, "cost_micro_usd": cost}
    assert matches(summary(first), outcome="ok", gap_count=0, **expected)
    assert matches(turn(first), user_id="u", customer=None, **expected)
    assert rows("SELECT reason, run_key, sequence FROM runmeter.rejects") == [
        {"reason": "conflict", "run_key": first["run_key"], "sequence": sequence}
    ]


async def test_the_order_of_labels_is_no_conflict(store):
    first = run(labels={"a": "1", "b": "2"})
    second = first | {"start": {"labels": {"b": "2", "a": "1"}, "at_ms": first["start"]["at_ms"]}}
    await store(record(first))
    assert (await store(record(second))).rejects == []


async def test_a_run_cannot_move_to_another_turn(store, rows):
    root, other = run(children=1), run()
    child = run(usage(246, 100), parent=root, slot=1)
    await store(record(root, child, other))
    moved = run(usage(246, 100), key=child["run_key"], parent=other)
    promoted = run(usage(246, 100), key=child["run_key"])
    own_parent = run(key="loop", parent=root | {"run_key": "loop"})

    stored = await store(record(moved, promoted, own_parent))
    assert (stored.events, [reject.reason for reject in stored.rejects]) == (0, ["misplaced"] * 3)
    assert len(rows("SELECT FROM runmeter.agent_usage_turns")) == 2
