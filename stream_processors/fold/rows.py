"""The stored forms of calls and of plain steps. A run's start and end are in its own row."""

import struct
from typing import Any, get_args

from runmeter.contract.wire import Call, PlainStepType, Step
from runmeter.pricing import Price

Row = tuple[Any, ...]

_MAX_BIGINT = 2**63 - 1
# 17 bytes, with a type as its place in the wire format's list. See `runmeter.unpack_steps` in SQL.
_STEP = struct.Struct(">IBIq")
_TYPES: tuple[PlainStepType, ...] = get_args(PlainStepType)
_CODES = {name: code for code, name in enumerate(_TYPES)}


def cost_columns(pico_usd: int | None) -> tuple[int | None, int | None]:
    """The driver takes thirty times as long over a numeric, so only a huge cost goes into one."""
    return (None, pico_usd) if pico_usd and pico_usd > _MAX_BIGINT else (pico_usd, None)


def call_row(run_key: str, version: int | None, price: Price, call: Call) -> Row:
    cost, price_key, missing_rate = price
    small, huge = cost_columns(cost)
    return (run_key, small, huge, version, price_key, missing_rate) + call  # noqa: RUF005


def call_from_row(row: Any) -> Call:
    return Call._make(row[name] for name in Call._fields)


def steps_row(run_key: str, steps: list[Step]) -> Row:
    """One row for all of them."""
    steps, pack = sorted(steps), _STEP.pack
    packed = b"".join([pack(n, _CODES[kind], iteration, at) for n, kind, iteration, at in steps])
    return run_key, steps[0][0], steps[-1][0], packed


def unpack_steps(packed: bytes) -> list[Step]:
    rows = _STEP.iter_unpack(packed)
    return [(n, _TYPES[code], iteration, at) for n, code, iteration, at in rows]
