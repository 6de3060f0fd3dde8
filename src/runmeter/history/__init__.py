"""Reading stored runs from Python."""

from runmeter.history.asynchronous import AsyncHistory
from runmeter.history.blocking import History
from runmeter.history.results import CompletedRun, RunStep, RunSummary

__all__ = ["AsyncHistory", "CompletedRun", "History", "RunStep", "RunSummary"]
