"""The stored form of steps: 17 bytes each. `runmeter.unpack_steps` reads it in SQL."""

import struct
from collections.abc import Iterable

# sequence, type, iteration, at_ms: what every event has.
StepRow = tuple[int, str, int, int]

_LAYOUT = struct.Struct(">IBIq")
# A type is stored as its place here, so a new one goes last.
_TYPES = (
    "started",
    "model_call",
    "model_finished",
    "tool_requested",
    "tool_started",
    "tool_completed",
    "tool_failed",
    "context_compressed",
    "finished",
    "failed",
)
_CODES = {name: code for code, name in enumerate(_TYPES)}


def pack_steps(steps: Iterable[StepRow]) -> bytes:
    pack = _LAYOUT.pack
    return b"".join([pack(n, _CODES[kind], iteration, at) for n, kind, iteration, at in steps])


def unpack_steps(packed: bytes) -> list[StepRow]:
    rows = _LAYOUT.iter_unpack(packed)
    return [(n, _TYPES[code], iteration, at) for n, code, iteration, at in rows]
