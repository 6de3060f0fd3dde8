"""One request of an instrumented client, whichever SDK sends it."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Concatenate, NamedTuple

from runmeter.errors import BudgetExceeded
from runmeter.producers.api.admission import check
from runmeter.producers.api.call_readings import late_result
from runmeter.producers.api.current import has_outlived_its_run
from runmeter.producers.api.deferred_run import DeferredRun
from runmeter.producers.api.run import Run, current_run
from runmeter.producers.host.context import reset_variable, set_variable
from runmeter.producers.host.faults import report_bug, warn
from runmeter.producers.host.values import UNKNOWN, time_ms
from runmeter.producers.integrations.count_once import Claim
from runmeter.producers.integrations.options import Options
from runmeter.producers.integrations.routes.replies import ReplyReader, Request
from runmeter.producers.integrations.routes.table import Route
from runmeter.producers.integrations.scopes import Scope, active_scopes, innermost
from runmeter.producers.integrations.shield import Failed, P, T, Unwinding, shielded
from runmeter.producers.readers import Reading


class RoutedRequest(NamedTuple):
    options: Options
    route: Route
    request: Request


class _Refused(BaseException):
    """Carries a `BudgetExceeded` out of an SDK's method, which would wrap it or try again."""


class Operation:
    """One call of an SDK's method. Outside any run, its attempts share a run of their own."""

    def __init__(self) -> None:
        self.run: Run | None = None
        self.last: Attempt | None = None

    def __enter__(self) -> None:
        self._token = set_variable(_operation, self)

    @shielded
    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        refusal = error.args[0] if isinstance(error, _Refused) else None
        run, last, self.run, self.last = self.run, self.last, None, None
        if run and last:
            if last.is_open and error is None:
                last.own_run = run
            else:
                last.end(error)
                run.end(error)
        # A coroutine that is never finished is closed by the collector, in some other context.
        if _operation.get() is self:
            reset_variable(_operation, self._token)
        if refusal:
            raise refusal from None


_operation: ContextVar[Operation | None] = ContextVar("runmeter_operation", default=None)
_uncounted: "ContextVar[list[Attempt] | None]" = ContextVar("runmeter_uncounted", default=None)


@contextmanager
def counted_elsewhere(attempts: "list[Attempt]") -> Iterator[None]:
    """The calls in this block are only listed. Their replies are still read for results."""
    token = set_variable(_uncounted, attempts)
    try:
        yield
    finally:
        reset_variable(_uncounted, token)


def in_operation() -> bool:
    return _operation.get() is not None


class _WeakAttempt(weakref.ref["Attempt"]):
    """Lets the meter's close or a framework end a stream, without keeping it alive."""

    __slots__ = ()

    def abandon(self) -> None:
        if attempt := self():
            attempt.abandon()

    def end(self, error: BaseException | None = None) -> None:
        if attempt := self():
            attempt.end(error)


class Attempt:
    """Begins when the request is sent, and ends with its reply, or when that is dropped.

    A hook calls `replied`, then `read_body` or `read_chunk`, and then `end` or `abandon`.
    If a reader fails, the call is still counted, with unknown usage.
    """

    is_open = _has_streamed = False
    own_run: Run | None = None
    _reader: ReplyReader | None = None
    _claim: Claim | None = None
    _status = 0

    def __init__(self, routed: RoutedRequest, is_sent: bool = False) -> None:
        self.routed = routed
        self._options, route, request = routed
        self._publisher = self._options.meter.core.publisher
        self._unwinding = Unwinding()
        self._at_close = _WeakAttempt(self)
        if not route.is_free and (uncounted := _uncounted.get()) is not None:
            uncounted.append(self)
        elif not route.is_free:
            try:
                self._claim = Claim(
                    request.provider,
                    request.model,
                    new_run=self._new_run,
                    abandon=self._at_close.abandon,
                    generates=route.generates,
                    is_regional=request.is_regional,
                    is_sent=is_sent,
                )
            except BudgetExceeded as refusal:
                if self.own_run:
                    self.own_run.end(refusal)
                raise
        self._publisher.end_at_close(self._at_close, GeneratorExit())
        self.is_open = True

    @shielded
    def replied(self, status: int, headers: Mapping[str, str]) -> None:
        self._status = status
        _, route, request = self.routed
        self._reader = (route.reader or ReplyReader)(request, status, headers)

    def first_chunk(self) -> None:
        """A stream has begun. `read_chunk` says so too, for a hook that reads chunks at once."""
        if not self._has_streamed:
            self._has_streamed = True
            if self._claim:
                self._claim.first_token()

    @shielded
    def read_body(self, body: object) -> None:
        if reader := self._reader:
            # Left out if it raises, so that half a reading is never used.
            self._reader = None
            reader.read_body(body)
            self._reader = reader

    @shielded
    def read_chunk(self, chunk: object) -> None:
        if not self._has_streamed:
            self.first_chunk()
        if reader := self._reader:
            self._reader = None
            reader.read_chunk(chunk)
            self._reader = reader

    def read_line(self, line: object) -> None:
        """A batch's result, which the host may record before the next line has come."""
        self.read_chunk(line)
        if self._reader and (result := self._reader.last_result):
            self._remember(result)

    def refuse(
        self, status: int, headers: Mapping[str, str], error: BaseException | None = None
    ) -> None:
        """The reply was an HTTP error."""
        self.replied(status, headers)
        self.end(error or Failed())

    @shielded
    def abandon(self) -> None:
        """The reply was closed before its last byte, as an SDK does once it has seen enough."""
        if not self.is_open:
            return
        error = self._unwinding.error() or GeneratorExit()
        if isinstance(error, GeneratorExit) and self._has_final_chunk():
            self.end(cut=True)
        self.end(error)

    @shielded
    def end(self, error: BaseException | None = None, *, cut: bool = False) -> None:
        if not self.is_open:
            return
        self.is_open = False
        reading = None
        try:
            self._publisher.has_ended(self._at_close)
            reading = self._final_reading(cut or error is not None)
            self._count(reading or Reading(), error)
        except BaseException:
            # A signal handler has raised, which must not leave the call or its run open.
            self._count(reading or Reading(), error)
            raise

    def __del__(self) -> None:
        if self.is_open:
            self.abandon()

    @property
    def was_refused_for_free(self) -> bool:
        return self._options.refusals_are_free and 400 <= self._status < 500

    def _new_run(self) -> Run:
        if has_outlived_its_run():
            warn(
                "A thread made a call after the run that gave it its work had ended, "
                "so the call has no customer."
            )
        operation = _operation.get()
        run = (operation and operation.run) or self._options.meter.run(self.routed.request.provider)
        if operation:
            operation.run, operation.last = run, self
        else:
            self.own_run = run
        return run

    @shielded
    def _has_final_chunk(self) -> bool:
        return self._reader is not None and self._reader.has_final_chunk()

    @shielded
    def _final_reading(self, cut: bool) -> Reading:
        reading = self._reader.finish(cut=cut) if self._reader else Reading()
        if self.was_refused_for_free:
            reading.not_billed = True
        return reading

    def _remember(self, result: Reading) -> None:
        replies = self._options.meter.core.counted_replies
        replies.remember_result(self.routed.request.provider, result)

    def _count(self, reading: Reading, error: BaseException | None) -> None:
        if self._claim:
            self._claim.end(reading, error)
        if reading.results:
            for each in reading.results:
                if result := late_result(each):
                    self._options.meter.core.emit_result(result, more=True)
                self._remember(each)
            self._publisher.settle()
        if self.own_run:
            self.own_run.end(error)


def begin_attempt(routed: RoutedRequest, *, is_sent: bool = False) -> Attempt | None:
    """Past a limit or a budget this raises, so that the request is not sent. No shield stops that.

    A hook that learns of a request too late to hold it back says that it `is_sent`.
    """
    try:
        return Attempt(routed, is_sent)
    except BudgetExceeded as refusal:
        if in_operation():
            raise _Refused(refusal) from None
        raise
    except Exception as bug:
        report_bug(bug)
        if not routed.route.is_free:
            count_unknown_call(routed.options)
        return None


@shielded
def nearest_run() -> Run | None:
    """A run of the turn that a request from here would be in."""
    outer = innermost(active_scopes())
    return outer.nearest_run() if isinstance(outer, Scope) else outer


def refuse_if_stopped(options: Options, provider: str, *, needs_call: bool = True) -> None:
    """Raise `BudgetExceeded` before something that makes a server begin calls, or prolongs one."""
    run, core = nearest_run(), options.meter.core
    if run is None and core.follower and core.follower.stops:
        # It stands for the run that the calls would get, and is never stored.
        run = DeferredRun(core, provider)
    if run is not None:
        check(run.trace, needs_call=needs_call)


def counted_if_it_fails(
    hook: Callable[Concatenate[Options, P], T],
) -> Callable[Concatenate[Options, P], T | None]:
    """`shielded`, for a hook without which a request would go unseen."""

    @wraps(hook)
    def call(options: Options, /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return hook(options, *args, **kwargs)
        except Exception as bug:
            report_bug(bug)
            count_unknown_call(options)
            return None

    return call


@shielded
def count_unknown_call(options: Options) -> None:
    """Uses as little of our code as it can, since some of that has just failed."""
    provider, hosts_run = options.provider or UNKNOWN, current_run()
    run = hosts_run or options.meter.run(provider)
    run.model_call(provider, UNKNOWN, at_ms=time_ms()).end()
    if hosts_run is None:
        run.end()
