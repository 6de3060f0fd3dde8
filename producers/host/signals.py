"""Runs a last task before a stop signal kills the process, and leaves the host's handlers alone.

runmeter stands in for the default action only, whenever that is in force: from the start, or once
a server such as uvicorn has drained, restored it and raised the signal again. The host cannot tell,
because `signal.signal` and `signal.getsignal` go on reporting SIG_DFL.

1. `faulthandler`'s handler, which is written in C, wakes the watcher thread. So a main thread
   that is busy in a C call delays nothing.
2. Our Python handler halts the main thread, which would be dead by now.
3. The watcher runs the last task, and raises the signal with its real default action.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import faulthandler
import os
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any, NoReturn

from runmeter.producers.host.unpatched import Selector, unpatched

_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGHUP") if hasattr(signal, name)
]
# How long the main thread may take to halt.
_HALT_WAIT_S = 0.1
_HALT_POLL_S = 0.001
_PACKAGE = "runmeter.producers"
_WRAPPERS = (f"{_PACKAGE}.integrations", f"{_PACKAGE}.api.streams")

# Looked up by the `signal` module at each call, however early the host imported its functions.
_real_signal, _real_getsignal = _signal.signal, _signal.getsignal


class _Guard:
    """One process's stand-in for the default action."""

    def __init__(self, last_task: Callable[[], object], timeout_s: float) -> None:
        import ctypes

        # Unlike Python's functions, these see handlers that C code set, and work on any thread.
        address, number, api = ctypes.c_void_p, ctypes.c_int, ctypes.pythonapi
        self._os_handler = ctypes.PYFUNCTYPE(address, number)(("PyOS_getsig", api))
        self._set_os_handler = ctypes.PYFUNCTYPE(address, number, address)(("PyOS_setsig", api))
        self._last_task = last_task
        self._timeout_s = timeout_s
        self.pid = os.getpid()
        self._lock = _thread.RLock()
        self._bells = {signum: _Bell() for signum in _STOP_SIGNALS}
        # The signals that we stand in for, each with the address of the C handler.
        self._armed: dict[int, int] = {}
        self._dying_of: int | None = None
        self._halted = False

    def start(self) -> None:
        with self._lock:
            try:
                unpatched(_thread, "start_new_thread")(self._watch, ())
            except RuntimeError:
                release()
                return
            for signum in _STOP_SIGNALS:
                if self._os_handler(signum) is None:
                    self._arm(signum)

    def set_handler(self, signum: int, handler: object) -> object:
        """`signal.signal`, for a stop signal."""
        wants_default = type(handler) is int and handler == _signal.SIG_DFL
        with self._lock:
            previous = _real_signal(signum, _halt if wants_default else handler)
            if signum in self._armed:
                # Unregistering puts back the handler of an earlier time.
                self._disarm(signum)
                _real_signal(signum, _halt if wants_default else handler)
            if wants_default:
                self._arm(signum)
        return previous

    def halt_main_thread(self, signum: int, frame: FrameType | None) -> None:
        if self._dying_of is None:
            self._dying_of = signum
            self._bells[signum].ring()
        if _is_writing_an_event(frame):
            # Halting here would lose the event, and keep its lock.
            sys.setprofile(self._halt_when_written)
        else:
            self._wait_for_death()

    def release(self) -> None:
        """Put the real default action back."""
        is_fork = self.pid != os.getpid()
        for signum, address in self._armed.copy().items():
            if self._os_handler(signum) == address:
                self._disarm(signum)
                self._set_os_handler(signum, None)
        if is_fork:
            for signum in self._bells.keys() - self._armed.keys():
                self._bells[signum].close()
        elif self._dying_of is not None:
            self._wait_for_death()

    def _arm(self, signum: int) -> None:
        # Only the main thread can set a Python handler. Without one, the watcher does it all.
        with suppress(ValueError):
            _real_signal(signum, _halt)
        has_python_handler = self._os_handler(signum) is not None
        bell = self._bells[signum].button
        faulthandler.register(signum, bell, all_threads=False, chain=has_python_handler)
        self._armed[signum] = self._os_handler(signum)

    def _disarm(self, signum: int) -> None:
        faulthandler.unregister(signum)
        self._armed.pop(signum, None)

    def _halt_when_written(self, frame: FrameType, *_: object) -> None:
        if not _is_writing_an_event(frame):
            self._wait_for_death()

    def _wait_for_death(self) -> NoReturn:
        self._halted = True
        try:
            unpatched(time, "sleep")(_HALT_WAIT_S + self._timeout_s)
        finally:
            self._die()

    def _watch(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        with Selector() as selector:
            for signum, bell in self._bells.items():
                selector.register(bell.chime, selectors.EVENT_READ, signum)
            rung: list[int] = []
            try:
                while not rung:
                    rung = [key.data for key, _ in selector.select() if self._was_rung(key.data)]
            except OSError:
                # The host has closed descriptors that are not its own.
                self.release()
                return
        self._dying_of = self._dying_of or rung[0]
        try:
            halt_by = time.monotonic() + _HALT_WAIT_S
            while not self._halted and time.monotonic() < halt_by:
                time.sleep(_HALT_POLL_S)
            self._last_task()
        finally:
            self._die()

    def _was_rung(self, signum: int) -> bool:
        return self._bells[signum].ringer() == self.pid

    def _die(self) -> NoReturn:
        assert self._dying_of is not None
        self._set_os_handler(self._dying_of, None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [self._dying_of])
        signal.raise_signal(self._dying_of)
        os._exit(128 + self._dying_of)


class _Bell:
    """A pair of sockets, by which a C handler wakes the watcher."""

    def __init__(self) -> None:
        self.button, self.chime = socket.socketpair()
        self.button.setblocking(False)
        if sys.platform == "linux":
            self.chime.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)

    def ring(self) -> None:
        with suppress(OSError):
            self.button.send(b"!")

    def ringer(self) -> int:
        """Which process rang. A fork made in C runs no hooks, and so keeps its parent's bell."""
        sound, credentials, _, _ = self.chime.recvmsg(4096, 64)
        if not sound:
            raise ConnectionResetError
        return int.from_bytes(credentials[0][2][:4], sys.byteorder) if credentials else os.getpid()

    def close(self) -> None:
        self.button.close()
        self.chime.close()


_guard: _Guard | None = None
# The signal mask of each thread that is forking.
_masks: dict[int, set[int | signal.Signals]] = {}


def before_death(last_task: Callable[[], object], timeout_s: float) -> None:
    """Run `last_task` if a stop signal is about to kill this process. The first call counts."""
    global _guard
    # The default action does nothing to a container's first process.
    if _guard is not None or os.getpid() == 1 or not hasattr(faulthandler, "register"):
        return
    with suppress(ImportError, AttributeError, OSError):
        guard = _Guard(last_task, timeout_s)
        if _guard is None:
            _guard = guard
            _signal.signal, _signal.getsignal = _set_handler, _get_handler
            guard.start()


def release() -> None:
    """Stand in no longer: the process is at its end, or is a fork that has yet to meter."""
    global _guard
    if guard := _guard:
        guard.release()
        _guard = None


def _own_guard() -> _Guard | None:
    guard = _guard
    return guard if guard and guard.pid == os.getpid() else None


def _set_handler(signum: int, handler: object, /) -> object:
    guard = _own_guard() if signum in _STOP_SIGNALS else None
    return _as_host_sees((guard.set_handler if guard else _real_signal)(signum, handler))


def _get_handler(signum: int, /) -> object:
    return _as_host_sees(_real_getsignal(signum))


def _as_host_sees(handler: object) -> Any:
    return _signal.SIG_DFL if handler is _halt else handler


def _halt(signum: int, frame: FrameType | None) -> None:
    if guard := _own_guard():
        guard.halt_main_thread(signum, frame)
    else:
        _real_signal(signum, _signal.SIG_DFL)
        signal.raise_signal(signum)


def _is_writing_an_event(frame: FrameType | None) -> bool:
    """Whether runmeter's code is at work, other than as a wrapper around the host's."""
    innermost = frame
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_PACKAGE) and (frame is innermost or not module.startswith(_WRAPPERS)):
            return True
        frame = frame.f_back
    return False


def _hold_signals() -> None:
    """A signal for a new child must wait for its default action, or Python would forget it."""
    if _guard is not None:
        _masks[_thread.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)


def _resume_signals() -> None:
    if (mask := _masks.pop(_thread.get_ident(), None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _start_child() -> None:
    release()
    _resume_signals()
    _masks.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_signals, after_in_parent=_resume_signals, after_in_child=_start_child
    )
