"""Decides who counts a model call that several integrations see.

In order of precedence:

1. the host's own `run.model_call(...)`;
2. an SDK's hook, which sees every request and the provider's own words. It makes a `Claim`;
3. a framework, which makes an `AnnouncedCall`;
4. a span, and of nested spans the innermost.

Frameworks and spans are `Observer`s. They learn of a call before the SDK does, so they hold it
back, and whoever counts it meanwhile marks them as covered. All of these find each other through
context variables, which keeps concurrent calls apart.

Two kinds of report share no context with their call. A span that a callback writes is looked up in
`counted_calls`, by its time and tokens. A response that the host records afterwards is looked up in
`counted_replies`, by its id.

Whoever learns of a call first has it admitted, which may raise `BudgetExceeded`. Those who learn of
it later take that admission over, so that a limit counts the call once.
"""

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from operator import attrgetter

from runmeter.errors import BudgetExceeded
from runmeter.producers.api import counted_calls
from runmeter.producers.api.admission import admit
from runmeter.producers.api.model_call import ModelCall, current_call, host_has_made_calls
from runmeter.producers.api.run import Run, current_run
from runmeter.producers.api.turn import Turn
from runmeter.producers.host.context import set_variable
from runmeter.producers.host.threads import carry
from runmeter.producers.host.values import time_ms
from runmeter.producers.integrations.libraries import hook_on_import
from runmeter.producers.integrations.options import Metering, Options
from runmeter.producers.integrations.scopes import (
    Outer,
    Scope,
    active_scopes,
    finders,
    innermost,
    options_within,
    run_of,
)
from runmeter.producers.integrations.shield import Failed, shielded
from runmeter.producers.readers import Reading

_NO_READING = Reading()
_awaits_answer = attrgetter("awaits_answer")


class _HostCalls:
    """The calls that the host has open in this context, at this moment."""

    __slots__ = ("_block", "_unanswered")

    def __init__(self) -> None:
        self._block = current_call()
        self._unanswered = ModelCall.unanswered()

    def matching(self, provider: str, model: str) -> list[ModelCall]:
        """Those that a request can be: the `with` block around it, then others, oldest first.

        A block may spell one of the names its own way. Without a block, the model must match.
        """
        block = self._block
        calls = [call for call in self._unanswered if call.model == model and call is not block]
        if block is not None and (block.provider == provider or block.model == model):
            calls.insert(0, block)
        return calls


class Claim:
    """An SDK's hook counts one request: in a call that the host has open for it, or in a new one.

    `new_run` gives the run for a request that is in none. `abandon` ends the request, for a
    framework that drops its stream without closing it, and must not keep that stream alive.
    A request that `is_sent` already can no longer be refused.
    """

    def __init__(
        self,
        provider: str,
        model: str,
        *,
        new_run: Callable[[], Run],
        abandon: Callable[[], None],
        generates: bool = True,
        is_regional: bool = False,
        is_sent: bool = False,
    ) -> None:
        self._provider, self._model, self._is_regional = provider, model, is_regional
        self._began_at_ms = self._ended_at_ms = time_ms()
        self._reading = _NO_READING
        self.has_failed = False
        scopes = active_scopes()
        for scope in scopes:
            if isinstance(scope, Observer) and (generates or not scope.generates):
                scope.cover(abandon)
        self._host_run = current_run()
        self._run = (run_of(innermost(scopes)) if scopes else self._host_run) or new_run()
        trace = self._run.trace
        is_checked = not is_sent and (trace.turn.allowance or trace.core.follower)
        if is_checked and not (_take_admission(scopes, trace.turn) or self._is_hosts_first()):
            admit(trace)
        self._hosts_call = self._take_hosts_call() if host_has_made_calls() else None
        self._own_call = None if self._hosts_call else self._begin_call()

    def first_token(self) -> None:
        if call := self._own_call or (self._hosts_call and self._hosts_call()):
            call.first_token()

    def end(self, reading: Reading, error: BaseException | None) -> None:
        """It may be called again, if a signal handler has cut the first time short."""
        self._reading, self._ended_at_ms = reading, time_ms()
        if self._own_call:
            self._end_call(self._own_call, error)
        elif error:
            self.has_failed = True
        elif not reading.is_empty and self._hosts_call and (call := self._hosts_call()):
            call.record_from_client(reading)
        if counted_calls.spans_are_read:
            run_key = self._host_run.key if self._host_run else None
            counted_calls.remember_call(run_key, self._began_at_ms, reading)

    def count_apart(self) -> None:
        """This request has failed, and the host's call now stands for its retry."""
        self._end_call(self._begin_call(), Failed())

    def named_reading(self) -> Reading:
        return replace(self._reading, model=self._reading.model or self._model)

    def _is_hosts_first(self) -> bool:
        """Whether this is the first request of a call that the host has begun, and had admitted."""
        calls = _HostCalls().matching(self._provider, self._model)
        return any(call not in _claim_on and not call.is_answered for call in calls)

    def _take_hosts_call(self) -> weakref.ref[ModelCall] | None:
        """The host's call stands for the first request that succeeds, or else for the last."""
        calls = _HostCalls().matching(self._provider, self._model)
        for call in calls:
            earlier = _claim_on.get(call)
            if (earlier is None or earlier.has_failed) and not call.is_answered:
                if earlier:
                    earlier.count_apart()
                _claim_on[call] = self
                call.attach_request(is_regional=self._is_regional)
                return weakref.ref(call)
        # This request is a call of its own, even if the host records its answer in one of those.
        for call in calls:
            if earlier := _claim_on.get(call):
                call.pin_reading(earlier.named_reading)
        return None

    def _begin_call(self) -> ModelCall:
        call = self._run.model_call(self._provider, self._model, at_ms=self._began_at_ms)
        call.attach_request(is_regional=self._is_regional)
        return call

    def _end_call(self, call: ModelCall, error: BaseException | None) -> None:
        if call.is_open:
            call.record_from_client(self._reading)
            call.end(error, at_ms=self._ended_at_ms)


_claim_on: weakref.WeakKeyDictionary[ModelCall, Claim] = weakref.WeakKeyDictionary()


class Observer(Scope):
    """A scope that may be a model call, which it knows only at second hand."""

    # The options with which an SDK's hook counts the call, for a client that has none of its own.
    options: Options | None = None
    # The call is known to be a generation, so an embedding inside it is another call.
    generates = False
    is_covered = False

    def __init__(
        self, meter: Metering, outer: Outer, *, fallback: str, at_ms: int | None = None
    ) -> None:
        super().__init__(meter, outer, fallback=fallback, at_ms=at_ms)
        self._host_calls = _HostCalls() if host_has_made_calls() else None

    def expect_call(self, options: Options, provider: str, *, generates: bool = True) -> None:
        """Let an SDK's hook count the call, whichever client turns out to make it.

        Frameworks and spans hide the SDK's retries, and lose details that set the price.
        """
        self.options = options.presuming(provider)
        self.generates = generates
        hook_on_import()

    def cover(self, abandon: Callable[[], None] | None = None) -> None:
        """Someone else counts the call. `abandon` is that of the `Claim`, if one does."""
        self.is_covered = True

    def note_free_request(self) -> None:
        """An SDK has made a request in this scope that is no call."""

    def must_count(self, provider: str, model: str) -> bool:
        hosts = self._host_calls
        return not (self.is_covered or (hosts and hosts.matching(provider, model)))

    def must_count_unlinked(self, model: str, reading: Reading, *, by_callback: bool) -> bool:
        """A further test for a span, which need not be the current one while its call is made.

        One that a library's callback writes may also be in another thread or task.
        """
        if by_callback and any(call.order > self.order for call in _announced.get()):
            return False
        run_key = self.host_run.key if self.host_run else None
        return not counted_calls.match_call(
            run_key, self.began_at_ms, model, reading, anywhere=by_callback
        )

    def has_counted(self, reading: Reading) -> None:
        run_key = self.host_run.key if self.host_run else None
        counted_calls.remember_call(run_key, self.began_at_ms, reading, by_span=self.provisional)


class AnnouncedCall(Observer):
    """A model call that a framework is about to make."""

    # It was announced for `meter.instrument()`, not by a handler that the host gave.
    is_for_process = False
    is_in_batch = False
    # Adds what the request says about the price to the framework's figures.
    amend: Callable[[Reading], None] | None = None
    # The turn whose limit has counted this call, until a request takes that over.
    admitted_in: Turn | None = None
    _call: ModelCall | None = None
    _abandon_request: Callable[[], None] | None = None

    def __init__(
        self, options: Options, outer: Outer, provider: str, model: str, generates: bool
    ) -> None:
        super().__init__(options.meter, outer, fallback=provider)
        self.provider = options.provider or provider
        self.model = model
        self.awaits_answer = True
        self.expect_call(options, provider, generates=generates)

    def cover(self, abandon: Callable[[], None] | None = None) -> None:
        self.is_covered = True
        self._abandon_request = abandon or self._abandon_request

    def admit(self) -> None:
        """Comes before the framework goes on. If it raises, the call is over and not counted."""
        around = self.nearest_run()
        core = around.trace.core if around else self.meter.core
        if not (
            (core.follower and core.follower.stops) or (around and around.trace.turn.allowance)
        ):
            return
        if not self.must_count(self.provider, self.model):
            return
        trace = self.run().trace
        try:
            outer = [] if self.is_in_batch else active_scopes()
            if not _take_admission(outer, trace.turn):
                admit(trace)
        except BudgetExceeded as refusal:
            self.cover()
            self.end(refusal)
            raise
        self.admitted_in = trace.turn

    def begin(self) -> None:
        """The answer has begun, so any call that is made from now on is another."""
        if self.awaits_answer:
            self.awaits_answer = False
            if self.must_count(self.provider, self.model):
                run = self.run()
                self._call = run.model_call(self.provider, self.model, at_ms=self.began_at_ms)

    def first_token(self) -> None:
        """`begin`, for an answer that is streamed."""
        self.begin()
        if self._call is not None:
            self._call.first_token()

    def record(self, read: Callable[[], Reading]) -> None:
        """Take the framework's figures, which are not even read if another counts the call."""
        self.begin()
        if self._call is not None:
            reading = self._amended(read) or Reading()
            self._call.record(reading)
            self.has_counted(reading)

    def end(self, error: BaseException | None = None, at_ms: int | None = None) -> None:
        self.begin()
        if self._call is not None:
            self._call.end(error)
        elif turn := self.admitted_in:
            turn.give_back_call()
        self.admitted_in = None
        if self._abandon_request:
            self._abandon_request()
        super().end(error, at_ms)

    @shielded
    def _amended(self, read: Callable[[], Reading]) -> Reading:
        reading = read()
        if self.amend:
            self.amend(reading)
        return reading


_announced: ContextVar[tuple[AnnouncedCall, ...]] = ContextVar("runmeter_announced", default=())


def announce_call(
    options: Options,
    outer: Outer,
    provider: str,
    model: str,
    *,
    generates: bool = True,
    in_batch: bool = False,
) -> AnnouncedCall:
    """A framework is about to call a model. The observers around that call are covered.

    The calls of a batch are announced one after the other, but none is inside another.
    """
    call = AnnouncedCall(options, outer, provider, model, generates)
    call.is_in_batch = in_batch
    for scope in active_scopes():
        is_sibling = in_batch and isinstance(scope, AnnouncedCall)
        if isinstance(scope, Observer) and not is_sibling and (generates or not scope.generates):
            scope.cover()
    set_variable(_announced, (*_awaiting_answer(), call))
    return call


@shielded
def announced_options() -> Options | None:
    """The options of the call that a framework or a span has announced, or of the step."""
    for call in reversed(_announced.get()):
        if call.awaits_answer:
            return call.options
    if not (scopes := active_scopes()):
        return None
    spans = (each for each in scopes if isinstance(each, Observer) and each.provisional)
    return next((span.options for span in spans), None) or options_within(scopes)


def cover_observers() -> None:
    """The call that is being made here is counted elsewhere."""
    for scope in active_scopes():
        if isinstance(scope, Observer):
            scope.cover()


def note_free_request() -> None:
    for scope in active_scopes():
        if isinstance(scope, Observer):
            scope.note_free_request()


def _take_admission(scopes: list[Scope], turn: Turn) -> bool:
    """Whether a framework has had this very call admitted. A second request is a second call."""
    for scope in scopes:
        if isinstance(scope, AnnouncedCall) and scope.is_covered and scope.admitted_in is turn:
            scope.admitted_in = None
            return True
    return False


def _awaiting_answer() -> list[AnnouncedCall]:
    return list(filter(_awaits_answer, _announced.get()))


finders.append(_awaiting_answer)
carry(_announced, lambda: tuple(_awaiting_answer()), empty=())
