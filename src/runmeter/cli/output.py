"""Rows on standard output, as a table, JSON or CSV."""

import errno
import os
import sys
from collections.abc import Iterable, Sequence
from itertools import islice

import click

from runmeter.cli.table import TableEncoder
from runmeter.formats import CsvEncoder, Encoder, JsonEncoder, Row

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    show_default=True,
)

_BATCH_ROWS = 2000


def print_rows(
    columns: Sequence[str],
    rows: Iterable[Row],
    output_format: str = "table",
    *,
    spare: Sequence[str] = (),
) -> None:
    """Rows are written as they come."""
    encoder, remaining = encoder_for(columns, output_format, spare=spare), iter(rows)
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


def encoder_for(
    columns: Sequence[str], output_format: str, *, spare: Sequence[str] = ()
) -> Encoder:
    """A table gives up its `spare` columns, in that order, until it fits the terminal."""
    if output_format == "table":
        return TableEncoder(columns, spare)
    return JsonEncoder(columns) if output_format == "json" else CsvEncoder(columns)
