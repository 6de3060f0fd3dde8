"""One worker, against a hand-written consumer and bare COPY."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from benchmarks.baselines import bare_copy
from benchmarks.baselines.consumer import BATCH_EVENTS
from benchmarks.baselines.handwritten import Handwritten
from benchmarks.lab import Lab
from benchmarks.pipeline import WARM_UP, Pipeline
from benchmarks.report import Comparison, Target, comparisons
from benchmarks.shapes import BURST, INTERLEAVED, Shape
from benchmarks.topic import PARTITIONS
from benchmarks.workload import plans, totals_of

# Several seconds of work for each.
OUR_RUNS = {BURST: 100_000, INTERLEAVED: 60_000}
HANDWRITTEN_RUNS = 30_000
COPY_RUNS = 80_000


class Ingested(NamedTuple):
    runs_per_s: float
    bytes_per_run: float
    # In Kafka, which the peers do without.
    record_bytes_per_run: float = 0


def drain(lab: Lab, contestant: type[Pipeline], shape: Shape, runs: int) -> Ingested:
    """Time a backlog of that many runs, on a new topic and database each time."""
    backlog = list(contestant.encode(plans(runs), shape))
    record_bytes = sum(len(value) for _, value in backlog)
    totals = totals_of(WARM_UP, plans(runs))

    def measure() -> Ingested:
        with contestant.new(lab) as pipeline, pipeline.warmed_up() as consumer:
            size_before = pipeline.database.size_bytes()
            runs_per_s = pipeline.runs_per_s(consumer, backlog, runs)
            pipeline.check(totals)
            grown = pipeline.database.size_bytes() - size_before
            return Ingested(runs_per_s, grown / runs, record_bytes / runs)

    return Ingested(*lab.median_of(measure))


@cache
def _warm_up_servers(lab: Lab) -> None:
    """Or whoever goes first would pay for PostgreSQL's untouched memory and new log files."""
    drain(replace(lab, repeats=1), Pipeline, BURST, lab.sized(OUR_RUNS[BURST]))


@cache
def ours(lab: Lab, shape: Shape) -> Ingested:
    """Measured once, for all the parts that need it."""
    _warm_up_servers(lab)
    return drain(lab, Pipeline, shape, lab.sized(OUR_RUNS[shape]))


def report(lab: Lab) -> Iterator[str]:
    handwritten_runs, copy_runs = lab.sized(HANDWRITTEN_RUNS), lab.sized(COPY_RUNS)
    yield comparisons(
        *(
            Comparison(
                f"Runs/s, {shape.name}",
                ours(lab, shape).runs_per_s,
                "hand-written consumer",
                drain(lab, Handwritten, shape, handwritten_runs).runs_per_s,
                Target(2, 3),
            )
            for shape in OUR_RUNS
        ),
        Comparison(
            "Runs/s, burst",
            ours(lab, BURST).runs_per_s,
            "bare binary COPY",
            bare_copy.runs_per_s(lab, copy_runs),
            Target(0.6, 1),
        ),
    )
    yield (
        f"Timed from a full topic of {PARTITIONS} partitions until the last commit. Start-up and "
        "joining the group are left out for all: a consumer is warmed up, then frozen while the "
        "topic fills."
    )
    yield "\n".join(
        [
            *(
                f"- {shape}; {lab.sized(runs):,} runs, of "
                f"{ours(lab, shape).record_bytes_per_run:,.0f} bytes each in Kafka."
                for shape, runs in OUR_RUNS.items()
            ),
            f"- hand-written: the same events in the same order, one in a record and up to "
            f"{BATCH_EVENTS:,} in a commit, reading and writing by turns; "
            f"{handwritten_runs:,} runs.",
            f"- COPY: 26 rows for a run, ready in memory, into tables with only primary keys, "
            f"{bare_copy.BATCH_RUNS:,} runs in a commit; {copy_runs:,} runs.",
        ]
    )
