"""Remembers the latest counted calls by time and tokens, so that a second report adds nothing.

It serves reports that no context links to the call: see `integrations/count_once.py`.
"""

import sys
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from runmeter.producers.host.values import time_ms
from runmeter.producers.readers import Reading

_MAX_REMEMBERED = 4096


@dataclass(slots=True)
class _CountedCall:
    began_at_ms: int
    counted_at_ms: int
    run_key: str | None
    tokens: tuple[int | None, int | None]
    model: str | None
    # The thread or task in which it ended. None if only a span told of it.
    caller: int | None
    is_matched: bool = False


# By model and tokens: how many of the clients' calls in a turn no later report has been taken for.
# Calls for which there was no room are under their model alone.
# No function is called between reading a count and writing it: another thread could run there.
ByTokens = dict[tuple[str, object, object] | str, int]

_by_time: deque[_CountedCall] = deque(maxlen=_MAX_REMEMBERED)
# Only a span is matched by time, so clients remember nothing for that until there can be one.
spans_are_read = False


def remember_tokens(in_turn: ByTokens, model: str, counts: Mapping[str, object]) -> None:
    """A client has counted a call, which the host may yet report without the response's id."""
    if tokens := counts.get("input_tokens"):
        has_room = len(in_turn) < _MAX_REMEMBERED
        key = (model, tokens, counts.get("output_tokens", 0)) if has_room else model
        in_turn[key] = in_turn[key] + 1 if key in in_turn else 1


def match_tokens(in_turn: ByTokens, model: str, counts: Mapping[str, object]) -> bool:
    """Whether a client may have counted a call of this turn with the same model and tokens."""
    if not (tokens := counts.get("input_tokens")):
        return False
    key = model, tokens, counts.get("output_tokens", 0)
    if key not in in_turn:
        return model in in_turn
    in_turn[key] -= 1
    if not in_turn[key]:
        del in_turn[key]
    return True


def remember_call(
    run_key: str | None, began_at_ms: int, reading: Reading, *, by_span: bool = False
) -> None:
    tokens, caller = _tokens(reading), None if by_span else _caller()
    _by_time.append(_CountedCall(began_at_ms, time_ms(), run_key, tokens, reading.model, caller))


def match_call(
    run_key: str | None, since_ms: int, model: str, reading: Reading, *, anywhere: bool
) -> bool:
    """Whether a call with these very tokens has begun in that run since. Each matches once.

    In a run, a report without tokens is matched by its model. Unless it may be `anywhere`, the
    call must have been made in this thread or task.
    """
    tokens = _tokens(reading)
    by_model = run_key is not None and tokens == (None, None)
    caller, earliest = _caller(), None
    # By index, since another thread may append meanwhile.
    for back in range(1, len(_by_time) + 1):
        call = _by_time[-back]
        if call.counted_at_ms < since_ms:
            break
        if call.is_matched or call.run_key != run_key or call.began_at_ms < since_ms:
            continue
        is_alike = call.tokens == tokens or (by_model and (call.model or "").startswith(model))
        if is_alike and (anywhere or call.caller == caller):
            earliest = call
    # The later ones are left to spans that began later.
    if earliest is not None:
        earliest.is_matched = True
    return earliest is not None


def _caller() -> int:
    # Without a running loop, asyncio need not even be imported.
    asyncio = sys.modules.get("asyncio")
    if asyncio and asyncio._get_running_loop():  # noqa: SLF001
        return id(asyncio.current_task())
    return threading.get_ident()


def _tokens(reading: Reading) -> tuple[int | None, int | None]:
    return reading.counts.get("input_tokens"), reading.counts.get("output_tokens")
