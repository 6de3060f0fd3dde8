"""Rows on standard output, as a table, JSON or CSV."""

import sys
from collections.abc import Iterable, Sequence

import click

from runmeter.formats import Row, csv_lines, json_lines, terminal_text

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    show_default=True,
)


def print_rows(columns: Sequence[str], rows: Iterable[Row], output_format: str = "table") -> None:
    """JSON and CSV are written as the rows come."""
    if output_format == "json":
        sys.stdout.writelines(json_lines(columns, rows))
    elif output_format == "csv":
        sys.stdout.writelines(csv_lines(columns, rows))
    else:
        _print_table(columns, rows)


def _print_table(columns: Sequence[str], rows: Iterable[Row]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*map(Text, columns), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(terminal_text(row[column])) for column in columns))
    # Wider than any terminal, so that no key or figure is ever cut short.
    Console(width=10_000).print(table)
