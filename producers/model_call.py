"""A model call, which begins when it is made and is emitted with its usage when it ends."""

import weakref
from collections.abc import AsyncIterable, Callable, Iterable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, get_args, overload

from runmeter.contract.limits import MAX_SEQUENCE
from runmeter.contract.wire import Call, StopReason
from runmeter.errors import InvalidUsage
from runmeter.producers.current import may_change_context
from runmeter.producers.endings import Block, execution_status
from runmeter.producers.faults import report_bug, warn
from runmeter.producers.readers import Reading, StreamReader, read
from runmeter.producers.streams import AsyncStream, Chunk, Stream, stream_type
from runmeter.producers.trace import Trace
from runmeter.producers.usage import Usage
from runmeter.producers.values import code, name, time_ms

if TYPE_CHECKING:
    from runmeter.producers.run import Run

_STOP_REASONS = get_args(StopReason)
_STANDARD_TIERS = ("standard", "default", "")

_entered: "ContextVar[ModelCall | None]" = ContextVar("runmeter_call", default=None)
# The latest call begun in this context. Each call points to the one before it.
_begun: "ContextVar[weakref.ref[ModelCall] | None]" = ContextVar("runmeter_begun", default=None)


def current_call() -> "ModelCall | None":
    """The open model call whose `with` block this code is in. Integrations leave it to count."""
    call = _entered.get()
    return call if call is not None and call._open else None


class ModelCall(Block):
    """One attempt at a model. If nothing is recorded, its usage and cost are unknown."""

    __slots__ = (
        "__weakref__",
        "_began_at_ms",
        "_begun_before",
        "_ending",
        "_iteration",
        "_model",
        "_not_billed",
        "_number",
        "_open",
        "_own_reading",
        "_provider",
        "_result",
        "_run",
        "_service_tier",
        "_trace",
    )

    def __init__(
        self,
        run: "Run",
        trace: Trace,
        provider: str,
        model: str,
        iteration: int | None,
        service_tier: str | None,
        at_ms: int | None,
    ) -> None:
        self._run = run
        self._trace = trace
        self._service_tier = service_tier
        # A reader stands here for as long as its stream is open.
        self._result: Usage | Reading | StreamReader | None = None
        # Where the host made several requests in this call, reads the one that it stands for.
        self._own_reading: Callable[[], Reading] | None = None
        self._open = self._ending = self._not_billed = False
        # One with a time of its own lies in the past, so no request to come can be it.
        if at_ms is None:
            self._begun_before = _begun.get()
            _begun.set(weakref.ref(self))
        try:
            self._provider = name(provider)
            self._model = name(model)
            if iteration is not None and not (
                type(iteration) is int and 0 <= iteration <= MAX_SEQUENCE
            ):
                warn("An iteration was ignored: it must be a whole number, and not negative.")
                iteration = None
            self._began_at_ms = at_ms = time_ms(at_ms)
            self._number, self._iteration = trace.begin_call(iteration, at_ms)
            self._open = True
        except Exception as bug:
            report_bug(bug)

    @property
    def provider(self) -> str:
        return self._provider

    @property
    def model(self) -> str:
        return self._model

    def __enter__(self) -> Self:
        _entered.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if _entered.get() is self and may_change_context(kind):
            _entered.set(None)
        self.end(error)

    def record(self, response: object) -> None:
        """Take the usage from an SDK's response, its dict, or a `Usage`. The last one counts."""
        if not self._open:
            warn("Usage was recorded after its call had ended, and is not counted.")
            return
        if isinstance(response, (Usage, Reading)):
            self._result = response
        else:
            self._result = read(self._provider, response)
        if self._ending:
            self.end()

    @overload
    def stream(self, chunks: AsyncIterable[Chunk]) -> AsyncStream[Chunk]: ...
    @overload
    def stream(self, chunks: Iterable[Chunk]) -> Stream[Chunk]: ...
    def stream(self, chunks: Any) -> Any:
        """Pass the chunks through, and record their final usage.

        If the call's block is left without an error while the stream is still open,
        the call ends when the stream does.
        """
        if not self._open:
            warn("A stream was begun after its call had ended, and is not counted.")
            return stream_type(chunks)(chunks, StreamReader(""), lambda _: None)
        self._result = reader = StreamReader(self._provider)
        return stream_type(chunks)(chunks, reader, partial(self._stream_ended, reader))

    def not_billed(self) -> None:
        """The provider is known not to have charged for this attempt."""
        if not self._open:
            warn("`not_billed` was called after its call had ended, and is not counted.")
        self._not_billed = True

    def end(self, error: BaseException | None = None, *, at_ms: int | None = None) -> None:
        """The attempt is over, or has failed with `error`."""
        trace = self._trace
        if trace.buffer.inherited:
            return
        try:
            if type(self._result) is StreamReader and self._waits_for_stream(error):
                return
            with trace.buffer.lock:
                was_open, self._open = self._open, False
            if was_open:
                self._finish(error, time_ms(at_ms))
        except Exception as bug:
            report_bug(bug)

    def _waits_for_stream(self, error: BaseException | None) -> bool:
        if error is not None or not self._open:
            return False
        # Entered first, because the stream may end on another thread meanwhile.
        self._run._meter._outlet.end_at_close(self, GeneratorExit())
        self._ending = True
        return type(self._result) is StreamReader

    def _stream_ended(self, reader: StreamReader, error: BaseException | None) -> None:
        try:
            if self._result is reader:
                self._result = _stream_reading(reader, error)
                if self._ending:
                    self.end(error)
        except Exception as bug:
            report_bug(bug)

    def _finish(self, error: BaseException | None, at_ms: int) -> None:
        result = self._own_reading() if self._own_reading else self._result
        if isinstance(result, StreamReader):
            result = _stream_reading(result, error)
        self._emit(self._number, self._model, result, error, at_ms)
        if isinstance(result, Reading):
            for extra in result.extra_calls:
                number, _ = self._trace.begin_call(self._iteration, self._began_at_ms)
                # An extra call's model is its own, with no other to fall back on for a price.
                model = self._model if extra.model is None else name(extra.model)
                self._emit(number, model, _as_part_of(result, extra), None, at_ms)
        if self._ending:
            self._run._meter._outlet.has_ended(self)
        if self._trace.ended or self._run._forked:
            self._run._meter._outlet.settle()

    def _emit(
        self,
        number: int,
        model: str,
        result: Usage | Reading | None,
        error: BaseException | None,
        at_ms: int,
    ) -> None:
        call: Call = {
            "sequence": 0,
            "iteration": self._iteration,
            "at_ms": at_ms,
            "duration_ms": at_ms - self._began_at_ms if at_ms > self._began_at_ms else 0,
            "number": number,
            "provider": self._provider,
            "model": model,
        }
        text_length = len(self._provider) + len(model)
        tier = self._service_tier
        if error is not None:
            call["stop_reason"] = _stop_reason(error)
        if isinstance(result, Usage):
            call.update(result._counts)  # type: ignore[typeddict-item]
        elif result is not None:
            _add_reading(call, result)
            text_length += len(call.get("response_model", ""))
            tier = result.service_tier if tier is None else tier
        if tier is not None and tier not in _STANDARD_TIERS:
            call["service_tier"] = code(tier, "service_tier")
        if self._not_billed:
            call["not_billed"] = True
            call.setdefault("input_tokens", 0)
            call.setdefault("output_tokens", 0)
        self._trace.finish_call(call, text_length)


def _stop_reason(error: BaseException) -> StopReason:
    return "cancelled" if execution_status(error) == "cancelled" else "error"


def _stream_reading(reader: StreamReader, error: BaseException | None) -> Reading:
    reading = reader.reading(cut=error is not None)
    if error is not None and reading.stop_reason is None:
        reading.stop_reason = _stop_reason(error)
    return reading


def _as_part_of(whole: Reading, extra: Reading) -> Reading:
    tier = extra.service_tier or whole.service_tier
    return replace(extra, model=extra.model or whole.model, service_tier=tier)


def _add_reading(call: Call, reading: Reading) -> None:
    try:
        # Checked again, as a framework's integration may have built the reading itself.
        call.update(Usage(**reading.counts)._counts)  # type: ignore[typeddict-item]
    except InvalidUsage:
        warn("A response's token counts were not valid, so its call is unreported.")
    if reading.model:
        call["response_model"] = name(reading.model)
    if reading.stop_reason is not None:
        known = reading.stop_reason in _STOP_REASONS
        call["stop_reason"] = reading.stop_reason if known else "other"
    if reading.other_unit is not None:
        call["other_unit"] = code(reading.other_unit, "other_unit")
