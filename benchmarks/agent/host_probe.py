"""Makes one host's calls, in groups that are metered and not by turns."""

import json
import sys
import time
from statistics import median

from benchmarks.agent.hosts import HOSTS, Ask
from runmeter import Meter

CALLS_IN_GROUP = 40


def cpu_us(ask: Ask, meter: Meter) -> float:
    began = time.process_time()
    for _ in range(CALLS_IN_GROUP):
        ask()
    meter.flush(60)
    return 1e6 * (time.process_time() - began) / CALLS_IN_GROUP


def measure(host: str, url: str, groups: int) -> tuple[float, float]:
    """CPU for a call without runmeter, and what runmeter adds. The first group only warms up."""
    with Meter(service=host) as meter:
        bare, metered = HOSTS[host](None, url), HOSTS[host](meter, url)
        pairs = [(cpu_us(bare, meter), cpu_us(metered, meter)) for _ in range(groups)][1:]
    return median(without for without, _ in pairs), median(b - a for a, b in pairs)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
