import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from tests.published import SCHEMA, as_arrays

WIRE_DOCS = Path(__file__).parents[2] / "docs" / "wire"
EXAMPLES = [(WIRE_DOCS / f"{name}.json").read_bytes() for name in ("run", "child", "heartbeat")]


def test_the_published_schema_is_current():
    printed = subprocess.check_output([sys.executable, "-m", "runmeter.contract"])
    assert json.loads(printed) == SCHEMA


def test_the_schema_accepts_the_examples_and_is_closed():
    for example in *EXAMPLES, *map(as_arrays, EXAMPLES):
        jsonschema.validate(json.loads(example), SCHEMA)
    record = json.loads(EXAMPLES[0])
    record["segments"][0]["calls"][0]["prompt"] = "hello"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(record, SCHEMA)


def test_every_string_and_number_is_bounded():
    def unbounded(node):
        if isinstance(node, list):
            return [found for child in node for found in unbounded(child)]
        if not isinstance(node, dict):
            return []
        bounds = {"maximum", "maxLength", "pattern", "enum", "const"}
        own = [node] if node.get("type") in ("string", "integer") and not bounds & set(node) else []
        return own + unbounded(list(node.values()))

    assert unbounded(SCHEMA) == []


async def test_the_examples_are_stored_as_one_turn(store, rows):
    rows("UPDATE runmeter.retention SET duration_ms = 4e12")  # the examples have fixed dates
    stored = await store(*EXAMPLES)

    assert (stored.events, stored.rejects) == (10, [])
    assert rows(
        """SELECT run_count, call_count, known_cost_micro_usd, cost_micro_usd, trace_status
           FROM runmeter.agent_usage_turns"""
    ) == [
        {
            "run_count": 2,
            "call_count": 2,
            "known_cost_micro_usd": 1615,
            "cost_micro_usd": None,
            "trace_status": "complete",
        }
    ]


def test_the_views_have_the_promised_columns(rows):
    def columns(view):
        found = rows(
            """SELECT column_name FROM information_schema.columns
               WHERE table_schema = 'runmeter' AND table_name = $1 ORDER BY ordinal_position""",
            view,
        )
        return " ".join(row["column_name"] for row in found)

    assert columns("run_steps") == "run_key sequence type iteration at_ms"
    assert columns("run_summaries") == (
        "run_key outcome execution_status verification_status error_type iterations tool_calls "
        "finished_at_ms trace_status gap_count input_tokens output_tokens reported_model_calls "
        "unreported_model_calls usage_status cost_micro_usd cost_status price_version"
    )
