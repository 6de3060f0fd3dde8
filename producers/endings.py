"""What an exception says about how a run or a call ended. Only its class is looked at."""

import asyncio
import concurrent.futures

from runmeter.contract.wire import ExecutionStatus
from runmeter.errors import InvalidUsage
from runmeter.producers.values import code

_CANCELLATIONS = (
    asyncio.CancelledError,
    concurrent.futures.CancelledError,
    KeyboardInterrupt,
    GeneratorExit,
)


def execution_status(error: BaseException | None) -> ExecutionStatus:
    if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return "completed"
    if isinstance(error, TimeoutError):
        return "timeout"
    return "cancelled" if isinstance(error, _CANCELLATIONS) else "failed"


def error_code(error: object) -> str:
    """The `error_type` of an exception, of its class, or of the application's own code."""
    kind = type(error) if isinstance(error, BaseException) else error
    if isinstance(kind, type):
        kind = "invalid_model_usage" if issubclass(kind, InvalidUsage) else kind.__name__
    return code(kind, "error_type")
