"""Which run the calling thread or task is in."""

import weakref
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from runmeter.producers.host.context import reset_variable, set_variable
from runmeter.producers.host.interruptions import raise_if_interruption
from runmeter.producers.host.threads import carry

RunT = TypeVar("RunT")

_activation: "ContextVar[Activation[Any] | None]" = ContextVar("runmeter_activation", default=None)


class Activation(Generic[RunT]):
    """A `with` block in which a run is the current one."""

    __slots__ = ("_token", "outer", "run")
    _token: Any

    def __init__(self, run: RunT) -> None:
        self.run: RunT | None = run

    def __enter__(self) -> None:
        self.outer = innermost()
        try:
            self._token = set_variable(_activation, self)
        except BaseException:
            self.abandon()
            raise

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if _activation.get() is self and may_change_context(kind):
                reset_variable(_activation, self._token)
                # It holds the context. If that holds a copy of this, all of it would be a cycle.
                self._token = None
                return
        except BaseException as error:
            self.abandon()
            # `reset` refuses a token from another context.
            if not isinstance(error, ValueError):
                raise
            raise_if_interruption(error)
        # A generator was closed, or left its block out of turn or in another context.
        # The context that still holds this activation must not bill later calls to its run,
        # nor keep earlier activations alive through the token.
        self.run = None
        del self._token

    def abandon(self) -> None:
        """A signal handler has raised while the block was being entered or left."""
        if _activation.get() is self:
            self.run = None


def may_change_context(exception_kind: object) -> bool:
    """Whether a block that is left with this kind of exception may set a context variable.

    The collector closes an abandoned generator at any allocation. If that is one inside the
    host's own `ContextVar.set`, Python 3.11 forgets the second change.
    """
    return exception_kind is not GeneratorExit


def innermost() -> Activation[Any] | None:
    activation = _activation.get()
    while activation is not None and activation.run is None:
        activation = activation.outer
    return activation


class _Carried(Activation[Any]):
    """A run as another thread sees it: current only until it ends, and not kept alive."""

    __slots__ = ("_run",)

    def __init__(self, run: Any, outer: Activation[Any] | None) -> None:
        self._run = weakref.ref(run)
        self.outer = outer

    @property
    def run(self) -> Any:  # type: ignore[override]
        run = self._run()
        return None if run is None or run.trace.ended else run


def has_outlived_its_run() -> bool:
    """Whether this thread had its work from a run that has since ended."""
    return type(_activation.get()) is _Carried and innermost() is None


def _for_another_thread() -> Activation[Any] | None:
    """The current run, and behind it those of its turn. Another turn may be another customer's."""
    runs: list[Any] = []
    activation = _activation.get()
    while activation is not None:
        if (run := activation.run) is not None:
            if runs and run.trace.turn is not runs[0].trace.turn:
                break
            runs.append(run)
        activation = activation.outer
    carried = None
    for run in reversed(runs):
        carried = _Carried(run, carried)
    return carried


carry(_activation, _for_another_thread)
