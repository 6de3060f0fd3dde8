"""Weeks of simulated history, metered as real runs are but dated in the past."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from random import Random
from typing import Any, NamedTuple

from runmeter import Job, Meter
from runmeter.demo import workload
from runmeter.demo.simulated_run import SimulatedRun
from runmeter.demo.workload import Traffic

DAYS = 28

_MINUTE_MS = 60_000
_HOUR_MS = 60 * _MINUTE_MS
_DAY_MS = 24 * _HOUR_MS
# Longer than a turn takes, so that none ends in the future.
_MARGIN_MS = 30 * _MINUTE_MS


class _Arrival(NamedTuple):
    traffic: Traffic
    at_ms: int
    attribution: dict[str, Any]


def simulate(meters: Mapping[str, Meter], now_ms: int) -> None:
    """Play the days up to `now_ms`, on a meter for each of `workload.SERVICES`."""
    random = Random(1)
    for days_ago in reversed(range(DAYS)):
        midnight_ms = (now_ms // _DAY_MS - days_ago) * _DAY_MS
        for traffic, at_ms, attribution in _arrivals(random, midnight_ms, days_ago):
            if at_ms < now_ms - _MARGIN_MS:
                run = meters[traffic.service].run(traffic.agent.name, at_ms=at_ms, **attribution)
                SimulatedRun(random, traffic.agent, run, at_ms).play()


def _arrivals(random: Random, midnight_ms: int, days_ago: int) -> Iterator[_Arrival]:
    weekend = datetime.fromtimestamp(midnight_ms / 1000, UTC).weekday() >= 5
    volume = 0.99**days_ago * (workload.WEEKEND_SHARE if weekend else 1)
    for traffic in workload.TRAFFIC:
        turns = int(traffic.turns_per_day * volume * random.uniform(0.85, 1.15) + random.random())
        yield from _sessions(random, traffic, midnight_ms, turns)
        if traffic.job_hour is not None:
            yield from _jobs(random, traffic, midnight_ms + traffic.job_hour * _HOUR_MS)
    if days_ago == workload.RUNAWAY_DAYS_AGO:
        session = _new_session(random, workload.RUNAWAY, workload.RUNAWAY_CUSTOMER)
        for _ in range(workload.RUNAWAY_TURNS):
            at_ms = midnight_ms + random.randrange(13 * _HOUR_MS, 16 * _HOUR_MS)
            yield _Arrival(workload.RUNAWAY, at_ms, session)


def _sessions(random: Random, traffic: Traffic, midnight_ms: int, turns: int) -> Iterator[_Arrival]:
    while turns > 0:
        [customer] = random.choices([*workload.CUSTOMERS], [*workload.CUSTOMERS.values()])
        [hour] = random.choices(range(24), workload.RHYTHM)
        at_ms = midnight_ms + hour * _HOUR_MS + random.randrange(_HOUR_MS)
        session = _new_session(random, traffic, customer)
        for _ in range(min(random.choice((1, 1, 2, 3, 4)), turns)):
            yield _Arrival(traffic, at_ms, session)
            at_ms += random.randrange(2 * _MINUTE_MS, 7 * _MINUTE_MS)
            turns -= 1


def _new_session(random: Random, traffic: Traffic, customer: str) -> dict[str, Any]:
    environment = "production" if random.random() < 0.93 else "staging"
    return {
        "customer": customer,
        "user": f"{customer}-u{int(random.triangular(1, 25, 1)):02}",
        "session": f"s-{random.randbytes(4).hex()}",
        "origin": random.choice(("web", "web", "chat", "api")),
        "labels": {"team": traffic.team, "env": environment},
    }


def _jobs(random: Random, traffic: Traffic, due_ms: int) -> Iterator[_Arrival]:
    for customer in workload.CUSTOMERS:
        attribution = {
            "customer": customer,
            "origin": "schedule",
            "job": Job(
                id=f"{traffic.agent.name}-{customer}", schedule=f"0 {traffic.job_hour} * * *"
            ),
            "labels": {"team": traffic.team, "env": "production"},
        }
        yield _Arrival(traffic, due_ms + random.randrange(10 * _MINUTE_MS), attribution)
