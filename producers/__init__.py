"""The library inside the agent's process.

An event goes from `run` or `model_call` through `trace` into the `buffer`, on the caller's thread.
The `sender` thread packs `records` and hands them to one of the `destinations`.
"""

from runmeter.producers.current import current_run
from runmeter.producers.meter import Meter, Stats
from runmeter.producers.model_call import ModelCall, current_call
from runmeter.producers.outlet import FlushResult
from runmeter.producers.run import Run
from runmeter.producers.tool_call import ToolCall
from runmeter.producers.turn import Conversation, Job
from runmeter.producers.usage import Usage

__all__ = [
    "Conversation",
    "FlushResult",
    "Job",
    "Meter",
    "ModelCall",
    "Run",
    "Stats",
    "ToolCall",
    "Usage",
    "current_call",
    "current_run",
]
