"""Context variables that a finaliser can set.

Python 3.11 collects at any allocation. If that is one inside the host's own `ContextVar.set`,
a finaliser that sets another variable crashes the interpreter. So there, whatever the collector
runs has our variables in a context of its own. Later versions collect only between instructions.
"""

import gc
import sys
import threading
from contextvars import Context, ContextVar, Token
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")


class _ThisThread(threading.local):
    """What the collector passed to its callbacks when it last started on this thread."""

    start: object = None


class _AnyThread:
    """What the collector passed last. `stop` is another name of this one slot.

    So both classes hold the same object just while this thread is collecting.
    """

    __slots__ = ("start",)
    start: object


_AnyThread.stop = _AnyThread.start  # type: ignore[attr-defined, misc]
_here, _latest = _ThisThread(), _AnyThread()
_latest.start = object()
_of_finalisers = Context()

if sys.version_info < (3, 12):
    # Not a Python function: a signal handler could run in it, and its exception would be lost.
    gc.callbacks.extend((partial(setattr, _here), partial(setattr, _latest)))


class Variable(Generic[T]):
    """A `ContextVar` that is None until it is set."""

    __slots__ = ("_variable",)

    def __init__(self, name: str) -> None:
        self._variable: ContextVar[T | None] = ContextVar(name, default=None)

    def get(self) -> T | None:
        if _here.start is _latest.start:
            return _of_finalisers.get(self._variable)
        return self._variable.get()

    def set(self, value: T | None) -> Token[T | None]:
        if _here.start is _latest.start:
            return _of_finalisers.run(self._variable.set, value)
        return self._variable.set(value)

    def reset(self, token: Token[T | None]) -> None:
        if _here.start is _latest.start:
            _of_finalisers.run(self._variable.reset, token)
        else:
            self._variable.reset(token)
