"""The producer's threads and event loop, which work on at exit and which a fork cannot harm."""

import _thread
import asyncio
import encodings.idna  # noqa: F401  Else the first look-up imports it, and holds up a fork.
import logging
import selectors
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from runmeter.producers.host.context import on_sender_thread
from runmeter.producers.host.forks import delaying_forks, resting
from runmeter.producers.host.unpatched import Selector, unpatched

_CHATTY_LOGGERS = ("", ".conn", ".cluster")

log = logging.getLogger("runmeter")


class _InlineExecutor(ThreadPoolExecutor):
    """Real executors refuse work once exit has begun, and a look-up then may be our first."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class _RestingSelector(Selector):
    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        with resting():
            return super().select(timeout)


class _SenderLoop(asyncio.SelectorEventLoop):
    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """There is nothing to wait for, and waiting would need a thread, which exit forbids."""

    if sys.version_info < (3, 12):

        def _remove_reader(self, fd: int) -> Any:
            """Undo a closed transport's cycle, as later Pythons do, so that this thread frees it.

            In a collection on the host's thread, its finaliser could swallow a signal's exception.
            """
            transport = self._transports.get(fd)  # type: ignore[attr-defined]
            if transport is not None and transport.is_closing():
                transport._read_ready_cb = None  # noqa: SLF001
            return super()._remove_reader(fd)  # type: ignore[misc]


def start_thread(name: str, work: Callable[[], None]) -> None:
    def run() -> None:
        if hasattr(signal, "pthread_sigmask"):
            # A host that blocks these, to take them with `sigwait`, must not get them here.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
        on_sender_thread.set(True)
        with delaying_forks():
            work()

    gevent = sys.modules.get("gevent.monkey")
    if gevent and gevent.is_module_patched("threading"):
        # As a greenlet, our loop would count as running in every request of the host.
        unpatched(_thread, "start_new_thread")(run, ())
    else:
        threading.Thread(target=run, name=name, daemon=True).start()


def new_loop() -> asyncio.AbstractEventLoop:
    loop = _SenderLoop(_RestingSelector())
    loop.set_default_executor(_InlineExecutor())
    loop.set_exception_handler(lambda _, context: log.debug("%s", context["message"]))
    return loop


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Our client logs ten errors a second in an outage, and its debug lines hold the password."""
    if not on_sender_thread.get():
        return True
    return record.levelno > logging.DEBUG and log.isEnabledFor(logging.DEBUG)


for _name in _CHATTY_LOGGERS:
    logging.getLogger(f"aiokafka{_name}").addFilter(_is_worth_logging)
