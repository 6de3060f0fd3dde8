"""The standard library's own functions and selector, even in a host that gevent has patched."""

import selectors
import sys
from types import ModuleType
from typing import Any

__all__ = ["Selector", "unpatched"]

# Not epoll: its set would be shared with forks, whose clean-up could then remove our sockets.
if hasattr(selectors, "PollSelector"):
    from selectors import PollSelector as Selector
else:
    from selectors import SelectSelector as Selector  # type: ignore[assignment]


def unpatched(module: ModuleType, name: str) -> Any:
    """gevent's version would share its thread with the host's greenlets."""
    gevent = sys.modules.get("gevent.monkey")
    return gevent.get_original(module.__name__, name) if gevent else getattr(module, name)
