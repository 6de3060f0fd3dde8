"""What every part works with: the servers, a scratch folder and the size of the work."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.database import SETTINGS
from runmeter.errors import Unavailable
from runmeter.local.kafka import Kafka
from runmeter.local.postgres import Postgres
from runmeter.local.process import Process
from runmeter.local.programs import cache_dir

ROOT = Path(__file__).parent.parent
# As in an installation. Otherwise a start-up would be timed with its compilation.
_WITH_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}

Measure = Callable[[], tuple[float, ...]]


@dataclass(frozen=True, eq=False)
class Lab:
    kafka: Kafka
    postgres: Postgres
    folder: Path
    # The share of the full amount of work.
    scale: float = 1
    repeats: int = 5

    def sized(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def median_of(self, measure: Measure) -> tuple[float, ...]:
        """The median of each figure that `measure` returns."""
        return self.medians_by_turns(measure)[0]

    def medians_by_turns(self, *measures: Measure) -> list[tuple[float, ...]]:
        """The same for several, which take turns, so that a slow spell of the machine hits all."""
        rounds = [[measure() for measure in measures] for _ in range(self.repeats)]
        return [
            tuple(map(median, zip(*results, strict=True))) for results in zip(*rounds, strict=True)
        ]

    @contextmanager
    def start(self, *arguments: str, env: dict[str, str]) -> Iterator[Process]:
        """Keep a Python program running for the length of the block."""
        process = Process(
            " ".join(arguments[:3]),
            [sys.executable, *arguments],
            log_path=self.folder / "program.log",
            cwd=ROOT,
            env=os.environ | env,
        )
        try:
            yield process
        finally:
            process.stop()


def python(*arguments: str, env: dict[str, str] | None = None, launcher: Sequence[str] = ()) -> str:
    """Run a Python program to its end, and return what it printed."""
    done = subprocess.run(
        [*launcher, sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | _WITH_BYTECODE | (env or {}),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Unavailable(f"python {' '.join(arguments)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """In the cache, because /tmp is often in memory, where a commit would cost nothing."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="benchmark-", dir=cache_dir()) as folder:
        yield Path(folder)


@contextmanager
def open_lab(*, scale: float, repeats: int) -> Iterator[Lab]:
    with (
        scratch_folder() as folder,
        Postgres(folder / "postgres", settings=SETTINGS) as postgres,
        Kafka(folder / "kafka", jvm_options=["-Xms1g", "-Xmx1g"]) as kafka,
    ):
        yield Lab(kafka, postgres, folder, scale, repeats)
