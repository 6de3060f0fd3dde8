"""The errors that runmeter raises on purpose. Their text is safe to show: it holds no secret."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal


class RunmeterError(Exception):
    """The base of them all. The command line prints these without a traceback."""


class InvalidSettings(RunmeterError, ValueError):
    """A setting is missing or wrong."""


class InvalidUsage(RunmeterError, ValueError):
    """A token count, a unit or a cost has the wrong type, or is out of bounds."""


class InvalidPrices(RunmeterError, ValueError):
    """A price file or its publication was refused."""


class InvalidQuery(RunmeterError, ValueError):
    """A period, time zone, filter or grouping is not understood."""


class Unavailable(RunmeterError):
    """A service is unreachable, unconfigured or not initialised."""


class NoStopsYet(Unavailable):
    """The topic of stops is missing, as it is until there is a budget."""


class RecordRefused(RunmeterError):
    """The destination is there, but will not take this record."""


class BudgetExceeded(RunmeterError, RuntimeError):
    """A call was refused before its request was sent. `budget` is None for a turn's limit.

    It is a RuntimeError because retry policies, such as LangGraph's, leave those alone.
    """

    def __init__(
        self,
        message: str,
        reason: Literal["spent", "calls", "unpriced"] = "spent",
        budget: str | None = None,
        ends_at: datetime | None = None,
    ) -> None:
        super().__init__(message)
        self.reason, self.budget, self.ends_at = reason, budget, ends_at


class MissingExtra(RunmeterError, ImportError):
    """An optional part of runmeter is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap imports of optional libraries, so that a missing one names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs the '{extra}' extra, because {error.name} is not installed. "
            f"In a checkout of runmeter, run: pip install '.[{extra}]'"
        ) from error
