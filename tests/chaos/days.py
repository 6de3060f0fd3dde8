"""One day of `make chaos`, in a process and on servers of its own."""

import asyncio
import logging
import os
import shutil
import tempfile
from pathlib import Path

from tests.chaos.day import Day
from tests.chaos.installation import DirectSite, KafkaSite, servers

# The time between two faults, on average. It sets the pace of the agents.
_FAULT_S = 1.35


def live_a_day(seed, calm, *, faults, events):
    """Returns what landed and what was found. A day with an odd seed begins on the release."""

    def say(text):
        print(f"seed {seed} {text}", flush=True)

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    folder, length_s = Path(tempfile.mkdtemp(prefix="runmeter-chaos-")), faults * _FAULT_S
    say(f"has its logs and data in {folder}. They stay there if it fails.")
    with servers(folder) as (kafka, postgres, direct_postgres):
        alike = {"seed": seed, "longest_pause_s": 20}
        pace = events / length_s
        site = KafkaSite(kafka, postgres, folder, name="chaos", events_per_s=pace, **alike)
        direct_site = DirectSite(direct_postgres, folder, name="direct", events_per_s=150, **alike)
        size = {"faults": faults, "events": events, "length_s": length_s}
        day = Day(site, direct_site, seed=seed, say=say, **size)
        asyncio.run(asyncio.wait_for(day.live(from_release=seed % 2 == 1), 2400 + 2 * length_s))
        calm.set()
        # The next day's agents are held to time limits, and the audit is not.
        os.nice(10)
        findings = asyncio.run(day.audit())
    say(f"violated: {', '.join(findings.violations) or 'nothing'}")
    if not findings.violations:
        shutil.rmtree(folder)
    return day.landed, findings
