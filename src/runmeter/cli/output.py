"""Rows on standard output, as a table, JSON or CSV."""

import errno
import os
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import islice

import click
from rich.cells import cell_len

from runmeter.formats import CsvEncoder, Encoder, JsonEncoder, Row, terminal_text

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    show_default=True,
)

_BATCH_ROWS = 2000
_FIGURE = re.compile(r"([<≥] ?)?\$?[\d,.]+( m?s)?|-|unknown|")


def print_rows(columns: Sequence[str], rows: Iterable[Row], output_format: str = "table") -> None:
    """Rows are written as they come."""
    encoder, remaining = encoder_for(columns, output_format), iter(rows)
    while batch := list(islice(remaining, _BATCH_ROWS)):
        write(encoder.add(batch))
    write(encoder.end())


def write(text: str) -> None:
    """For use during a query, where an OSError would pass for the database's."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        # Python would try again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1 if error.errno == errno.EPIPE else f"Error: cannot write: {error.strerror}.")


def encoder_for(columns: Sequence[str], output_format: str) -> Encoder:
    if output_format == "table":
        return _TableEncoder(columns)
    return JsonEncoder(columns) if output_format == "json" else CsvEncoder(columns)


class _TableEncoder:
    """No key or figure is ever cut short. Rich's tables take a millisecond a row, and all rows."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self._heading = [terminal_text(column) for column in columns]
        self._widths = [cell_len(name) for name in self._heading]
        self._figures = [True] * len(columns)
        self._waiting: list[list[str]] = []

    def add(self, rows: Iterable[Row]) -> str:
        self._waiting += ([terminal_text(row[name]) for name in self._columns] for row in rows)
        return self.end() if len(self._waiting) >= _BATCH_ROWS else ""

    def end(self) -> str:
        rows, self._waiting = self._waiting, []
        for index, cells in enumerate(zip(*rows, strict=True)):
            self._widths[index] = max(self._widths[index], *map(cell_len, cells))
            self._figures[index] &= all(map(_FIGURE.fullmatch, cells))
        if self._heading:
            rows[:0] = [self._heading, ["─" * width for width in self._widths]]
            self._heading = []
        return "".join(map(self._line, rows))

    def _line(self, cells: list[str]) -> str:
        padded = []
        for cell, width, is_figure in zip(cells, self._widths, self._figures, strict=True):
            space = " " * (width - cell_len(cell))
            padded.append(space + cell if is_figure else cell + space)
        return "  ".join(padded).rstrip() + "\n"
