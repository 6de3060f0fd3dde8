"""The collector runs a metered `__del__` at each allocation, in turn, of a `ContextVar.set`."""

import gc
from contextvars import ContextVar

from runmeter import Meter, current_run
from runmeter.producers import current_call

meter = Meter()
request = ContextVar("request")
were_current = []


class Session:
    def __init__(self):
        self.me = self

    def __del__(self):
        with meter.run("farewell") as run, run.model_call("openai", "gpt-4o") as call:
            were_current.append((current_run(), current_call()) == (run, call))


gc.freeze()
with meter.run("host") as host:
    for allocations in range(20):
        gc.disable()
        gc.collect()
        Session()
        gc.set_threshold(gc.get_count()[0] + allocations)
        gc.enable()
        request.set(object())
        assert current_run() is host
gc.collect()
assert were_current == [True] * 20
