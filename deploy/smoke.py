"""Follows one run from a meter to its row, with the settings of its environment."""

import sys

from runmeter import History, Meter

with Meter(service="runmeter-smoke") as meter:
    with meter.run("smoke") as run:
        pass
    if not (flushed := meter.flush(30)) or flushed.status != "complete":
        sys.exit(f"The run was not delivered: {meter.stats().last_error or 'set RUNMETER_URL'}")

with History() as history:
    if not history.lookup_completed(run.key, wait=60):
        sys.exit("The run was delivered, but no worker has stored it.")
print(f"The run {run.key} is stored.")
