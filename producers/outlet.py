"""A meter's way out of the process: its buffer and sender, which are new after each fork."""

from functools import partial
from typing import Literal, NamedTuple, Protocol

from runmeter.producers import process
from runmeter.producers.buffer import Buffer, NoBuffer
from runmeter.producers.destinations import destination_for
from runmeter.producers.faults import report_bug, warn
from runmeter.producers.sender import FLUSH_TIMEOUT_S, Sender
from runmeter.producers.trace import Trace
from runmeter.settings import Settings


class FlushResult(NamedTuple):
    """`gap_count` events were dropped, or had not been accepted when the flush returned."""

    status: Literal["complete", "incomplete"]
    gap_count: int


class Endable(Protocol):
    def end(self, error: BaseException | None = None) -> None: ...


class Outlet:
    """Without a URL there is no sender, and the buffer keeps nothing."""

    def __init__(
        self, settings: Settings, service: str, buffer_bytes: int, *, flush_on_finish: bool
    ) -> None:
        self._settings = settings
        self._service = service
        self._buffer_bytes = buffer_bytes
        self._flush_on_finish = flush_on_finish
        self._closed = False
        # What may never be ended by the host, and the error to end it with when we close.
        self._lingering: dict[Endable, BaseException | None] = {}
        # The buffer's count of delivered events when a pool worker last waited in vain.
        self._stalled_at: int | None = None
        # With a URL, what goes nowhere counts as dropped.
        self._nowhere = Buffer(0) if settings.url else NoBuffer(0)
        self._successors: dict[Sender, Sender] = {}
        self._sender: Sender | None = None
        if settings.url:
            process.check()
            self._sender = self._start(self._new_sender())

    @property
    def sender(self) -> Sender | None:
        """This process's sender. None without a URL, or in a fork that has begun no run."""
        sender = self._sender
        return None if sender is None or sender.buffer.inherited else sender

    def buffer(self) -> Buffer:
        """Where a run that begins now puts its events."""
        try:
            process.check()
            sender = self._sender
            if sender is None:
                return self._nowhere
            if self._closed:
                warn("A run began after its meter was closed, and is not stored.")
            if not sender.buffer.inherited:
                return sender.buffer
            if not self._closed:
                return self._succeed(sender).buffer
        except Exception as bug:
            report_bug(bug)
        return self._nowhere

    def end_at_close(self, unfinished: Endable, error: BaseException | None) -> None:
        self._lingering[unfinished] = error

    def has_ended(self, finished: Endable) -> None:
        self._lingering.pop(finished, None)

    def flush(self, timeout_s: float, trace: Trace | None = None) -> FlushResult | None:
        sender = self.sender
        return self._flushed(sender is not None and sender.wait(timeout_s), trace)

    async def aflush(self, timeout_s: float, trace: Trace | None = None) -> FlushResult | None:
        sender = self.sender
        return self._flushed(sender is not None and await sender.await_(timeout_s), trace)

    def settle(self, *, mid_turn: bool = False) -> None:
        """Something has finished. Wait for it to be sent if the process may stop unannounced."""
        if sender := self._sender_to_wait_for(mid_turn):
            self._note_wait(sender, sender.wait(FLUSH_TIMEOUT_S))

    async def asettle(self, *, mid_turn: bool) -> None:
        if sender := self._sender_to_wait_for(mid_turn):
            self._note_wait(sender, await sender.await_(FLUSH_TIMEOUT_S))

    def close(self, timeout_s: float) -> None:
        """Begin to close, without waiting."""
        self._closed = True
        if sender := self.sender:
            for unfinished, error in self._lingering.copy().items():
                unfinished.end(error)
            sender.close(timeout_s)

    def _succeed(self, inherited: Sender) -> Sender:
        """Of threads that get here together, one wins, without a lock for a fork to freeze."""
        mine = self._new_sender()
        self._sender = successor = self._successors.setdefault(inherited, mine)
        return self._start(mine) if successor is mine else successor

    def _new_sender(self) -> Sender:
        return Sender(Buffer(self._buffer_bytes), destination_for(self._settings), self._service)

    def _start(self, sender: Sender) -> Sender:
        self._lingering = {}
        self._stalled_at = None
        process.watch(sender, partial(self.close, FLUSH_TIMEOUT_S))
        sender.start()
        return sender

    def _flushed(self, accepted: bool, trace: Trace | None) -> FlushResult | None:
        """The verdict on one run, or on all. In a fork, the parent's events are not ours."""
        if self._sender is None:
            return None
        if trace is not None:
            gaps = trace.dropped if accepted else trace.sequence + 1 - trace.delivered
            buffer = trace.buffer
        else:
            buffer = self._sender.buffer
            gaps = buffer.dropped if accepted else buffer.emitted - buffer.delivered
        if buffer.inherited or not gaps:
            return FlushResult("complete", 0)
        return FlushResult("incomplete", gaps)

    def _sender_to_wait_for(self, mid_turn: bool) -> Sender | None:
        sender = self.sender
        if sender is None or self._closed:
            return None
        if self._flush_on_finish and not mid_turn:
            return sender
        # While the destination is away, a child leaves the waiting to its parent's end,
        # and a pool's worker, which nobody asked to wait, does not.
        if (self._flush_on_finish or process.ends_without_notice()) and sender.last_error is None:
            return None if sender.buffer.delivered == self._stalled_at else sender
        return None

    def _note_wait(self, sender: Sender, accepted: bool) -> None:
        self._stalled_at = None if accepted else sender.buffer.delivered
