"""The thread that empties the buffer: one record at a time, resent until it is accepted."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from runmeter.contract import limits
from runmeter.errors import RunmeterError, Unavailable
from runmeter.producers.buffer import Buffer
from runmeter.producers.destinations import Destination
from runmeter.producers.faults import log, report_bug, warn
from runmeter.producers.loop import new_loop, on_sender_thread, start_thread
from runmeter.producers.records import Batch, Packer
from runmeter.retries import until_available

FLUSH_TIMEOUT_S = 5.0
# The sender looks this often, so that adding an event need not wake it.
_LINGER_S = 0.1


class Sender:
    """One producer: a meter's life in one process."""

    def __init__(self, buffer: Buffer, destination: Destination, service: str) -> None:
        self.buffer = buffer
        # Why the record in flight has not been accepted.
        self.last_error: str | None = None
        self.finished = False
        self._destination = destination
        self._packer = Packer(buffer, service)
        self.producer_id = self._packer.producer_id
        self._loop: asyncio.AbstractEventLoop | None = None
        self._wake = asyncio.Event()
        self._round_requested = False
        self._deadline = asyncio.Timeout(None)
        self._close_by: float | None = None
        # Called after a whole round of sending; those of the second set only at the very end.
        self._flushes: set[Callable[[], object]] = set()
        self._closers: set[Callable[[], object]] = set()
        self._heartbeat_at = 0.0
        self._drops_logged = 0

    def start(self) -> None:
        try:
            start_thread(self._run)
        except RuntimeError:
            warn("runmeter cannot start its thread, so nothing is stored.")
            self._finish()

    def close(self, timeout_s: float) -> None:
        """Have the thread send what is left, or give up after `timeout_s`. Returns at once."""
        if not self.buffer.inherited and self._close_by is None:
            self._close_by = time.monotonic() + timeout_s
            self.buffer.close()
            self._call_soon(self._apply_deadline)

    def wait(self, timeout_s: float, *, until_closed: bool = False) -> bool:
        """Wait for the events so far to be accepted, and say whether they were."""
        # A signal handler may have interrupted the holder of this lock. Waiting lets go of it.
        condition = threading.Condition(self.buffer.lock)
        done = False

        def notify() -> None:
            nonlocal done
            with condition:
                done = True
                condition.notify()

        try:
            self._enlist(notify, until_closed)
            with condition:
                # A finaliser can run on the sender's thread, which must not wait for itself.
                condition.wait_for(lambda: done, 0 if on_sender_thread.get() else timeout_s)
        finally:
            self._dismiss(notify)
        return done and not self.finished

    async def await_(self, timeout_s: float, *, until_closed: bool = False) -> bool:
        """`wait`, without blocking the event loop."""
        done = asyncio.Event()
        notify = partial(asyncio.get_running_loop().call_soon_threadsafe, done.set)
        try:
            self._enlist(notify, until_closed)
            async with asyncio.timeout(timeout_s):
                await done.wait()
        except TimeoutError:
            return False
        finally:
            self._dismiss(notify)
        return not self.finished

    def _enlist(self, notify: Callable[[], object], until_closed: bool) -> None:
        (self._closers if until_closed else self._flushes).add(notify)
        buffer = self.buffer
        with buffer.lock:
            idle = buffer.emitted == buffer.delivered + buffer.dropped
        if self.finished or (idle and not until_closed):
            notify()
        elif not self._round_requested:
            # Once is enough, and each request would hold a copy of the host's context.
            self._round_requested = True
            self._call_soon(self._wake.set)

    def _dismiss(self, notify: Callable[[], object]) -> None:
        self._flushes.discard(notify)
        self._closers.discard(notify)

    def _call_soon(self, callback: Callable[[], object]) -> None:
        # A loop that has not begun looks for work first thing, and a closed one has none left.
        if self._loop is not None:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(callback)

    # The rest runs on the sender's thread.

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=new_loop) as runner:
                runner.run(self._serve())
        except Exception as bug:
            report_bug(bug)
        finally:
            self._finish()

    async def _serve(self) -> None:
        try:
            with suppress(TimeoutError):
                async with self._deadline:
                    self._loop = asyncio.get_running_loop()
                    self._apply_deadline()
                    await self._send_until_closed()
        finally:
            self._loop = None
            self._give_up()
            await self._destination.close()

    def _apply_deadline(self) -> None:
        if self._loop is not None and self._close_by is not None and not self._deadline.expired():
            self._deadline.reschedule(self._close_by)
            self._wake.set()

    async def _send_until_closed(self) -> None:
        loop = asyncio.get_running_loop()
        await self._deliver(Batch())
        while True:
            self._wake.clear()
            self._round_requested = False
            timer = loop.call_later(_LINGER_S, self._wake.set)
            # Read before the buffer is, so that this round holds all that they wait for.
            flushes, closing = self._flushes.copy(), self.buffer.closed
            for batch in self._packer.batches():
                await self._deliver(batch)
            self._notify(flushes)
            if closing or time.monotonic() >= self._heartbeat_at:
                await self._deliver(Batch(), closed=closing)
            if closing:
                return
            await self._wake.wait()
            timer.cancel()

    async def _deliver(self, batch: Batch, *, closed: bool = False) -> None:
        record = self._packer.record(batch, closed=closed)
        if not await self._accepted_at_once(record):
            async for attempt in until_available():
                with attempt:
                    await self._send(record)
            log.info("op=usage_persist status=recovered")
        for lane, events in batch.events:
            lane.delivered += events
            self.buffer.delivered += events
        self._heartbeat_at = time.monotonic() + limits.HEARTBEAT_INTERVAL_S

    async def _accepted_at_once(self, record: bytes) -> bool:
        """One failure, such as a connection that went stale, is not worth a line in the log."""
        with suppress(Unavailable):
            await self._send(record)
        return self.last_error is None

    async def _send(self, record: bytes) -> None:
        if (dropped := self.buffer.dropped) > self._drops_logged and not self.buffer.closed:
            self._drops_logged = dropped
            warn("op=usage_persist status=dropping cause=the buffer is full dropped=%d", dropped)
        try:
            await self._destination.send(self.producer_id, record)
        except RunmeterError as error:
            self.last_error = str(error)
        except Exception as bug:
            report_bug(bug)
            self.last_error = f"A bug in runmeter ({type(bug).__name__})."
        else:
            self.last_error = None
            return
        raise Unavailable(self.last_error)

    def _give_up(self) -> None:
        if undelivered := self.buffer.give_up():
            cause = self.last_error or "The destination did not answer in time."
            log.warning("op=usage_persist status=gave_up events=%d cause=%s", undelivered, cause)

    def _finish(self) -> None:
        self._give_up()
        self.finished = True
        self._notify(self._flushes | self._closers)

    def _notify(self, waiters: set[Callable[[], object]]) -> None:
        for notify in waiters:
            self._dismiss(notify)
            # The waiter's event loop may have closed.
            with suppress(RuntimeError):
                notify()
