"""Exports: everything against COPY TO, and memory and an export of nothing as the data grows."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
import pymysql

from benchmarks.database import SETTINGS, Database
from benchmarks.lab import Lab, python, scratch_folder
from benchmarks.mysql import USER, Mysql
from benchmarks.queries import MANY_TURNS, filled
from benchmarks.report import Comparison, Target, comparisons
from benchmarks.workload import WrongTotals
from runmeter.local.postgres import Postgres
from runmeter.local.server import HOST

KINDS = ("csv", "jsonl", "parquet", "sqlite", "mysql", "mysql-bulk")

_VIEWS = ("agent_usage_turns", "agent_usage_calls", "agent_charges", "spend")
_A_THIRD = Target(1 / 3)
_FLAT = Target(1.25, lower_is_better=True)
# The command, and then its peak memory in KB.
_MEASURED = """
import atexit, pathlib, re
from runmeter.__main__ import main
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
main()
"""


class Result(NamedTuple):
    rows_per_s: float
    copied_rows_per_s: float
    peak_mb: float
    nothing_new_ms: float


def report(lab: Lab) -> Iterator[str]:
    yield from _report(lab.postgres, lab.folder / "export", lab.sized(MANY_TURNS), KINDS)


def _report(postgres: Postgres, folder: Path, many: int, kinds: Sequence[str]) -> Iterator[str]:
    few = max(many // 10, 1)
    with Mysql(folder / "mysql") as mysql:
        small, large = (_measure(postgres, mysql, folder, turns, kinds) for turns in (few, many))
    yield comparisons(
        *(
            Comparison(
                f"Everything into {kind}: rows a second",
                *(result.rows_per_s, "COPY TO", result.copied_rows_per_s, _A_THIRD),
            )
            for kind, result in large.items()
        ),
        *(
            Comparison(
                f"{name.format(kind)} at {many:,} turns",
                *(getattr(large[kind], figure), f"{few:,} turns", getattr(small[kind], figure)),
                _FLAT,
            )
            for figure, name in (
                ("peak_mb", "Everything into {}: peak MB"),
                ("nothing_new_ms", "Nothing new into {}: ms"),
            )
            for kind in kinds
        ),
    )
    yield (
        "COPY TO writes the same four views as CSV, into a file. Times include the command's "
        "start. MySQL runs on the same machine, without a binary log; mysql-bulk is with "
        "local_infile=1."
    )


def _measure(
    postgres: Postgres, mysql: Mysql, folder: Path, turns: int, kinds: Sequence[str]
) -> dict[str, Result]:
    results, out = {}, folder / "out"
    with filled(postgres, turns) as database:
        database.execute("SET TimeZone = 'UTC'")
        for kind in kinds:
            out.mkdir()
            # Anew for each, so that a slow spell of the machine hits both.
            counts, copy_s = _copy_to(database, out / "copy.csv")
            arguments = _destination(kind, out, mysql)
            said, full_s, peak_mb = _export(database, arguments)
            if f" {counts[0]:,} turns, {counts[1]:,} calls" not in said or counts[0] != turns:
                raise WrongTotals(f"The export into {kind} lacks rows: {said}")
            again = [_export(database, arguments) for _ in range(3)]
            if {said for said, _, _ in again} != {"Nothing has changed."}:
                raise WrongTotals(f"A repeated export into {kind} found changes.")
            again_ms = 1000 * median(seconds for _, seconds, _ in again)
            results[kind] = Result(sum(counts) / full_s, sum(counts) / copy_s, peak_mb, again_ms)
            shutil.rmtree(out)
    return results


def _copy_to(database: Database, path: Path) -> tuple[list[int], float]:
    began, copy = time.perf_counter(), database.connection.copy_from_query
    with path.open("wb") as file:

        async def write(lines: bytes) -> None:
            file.write(lines)

        done = [
            database.run(copy(f"TABLE runmeter.{v}", output=write, format="csv")) for v in _VIEWS
        ]
        os.fsync(file.fileno())
    elapsed_s = time.perf_counter() - began
    path.unlink()
    return [int(status.split()[1]) for status in done], elapsed_s


def _destination(kind: str, folder: Path, mysql: Mysql) -> list[str]:
    if kind == "sqlite":
        return [f"sqlite:///{folder}/usage.db"]
    if not kind.startswith("mysql"):
        return [str(folder), f"--format={kind}"]
    server = pymysql.connect(host=HOST, port=mysql.port, user=USER, password=mysql.password)
    with closing(server):
        server.cursor().execute("DROP DATABASE IF EXISTS export")
        server.cursor().execute("CREATE DATABASE export")
    return [mysql.url_of("export") + ("?local_infile=1" if kind == "mysql-bulk" else "")]


def _export(database: Database, arguments: list[str]) -> tuple[str, float, float]:
    """What it said, its seconds and its peak MB."""
    began, env = time.perf_counter(), {"RUNMETER_DATABASE_URL": database.url}
    lines = python("-c", _MEASURED, "export", *arguments, env=env).splitlines()
    return lines[0], time.perf_counter() - began, int(lines[-1]) / 1000


@click.command()
@click.argument("kinds", nargs=-1, type=click.Choice(KINDS))
@click.option("--turns", default=MANY_TURNS, show_default=True, help="In the larger database.")
def main(kinds: tuple[str, ...], turns: int) -> None:
    """Run this part alone, for all kinds of destination or these. It needs Linux, and no Kafka."""
    with scratch_folder() as folder, Postgres(folder / "postgres", settings=SETTINGS) as postgres:
        click.echo("\n\n".join(_report(postgres, folder, turns, kinds or KINDS)))


if __name__ == "__main__":
    main()
