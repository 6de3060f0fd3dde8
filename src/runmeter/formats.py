"""Rows as JSON, CSV and terminal text. Numbers stay exact, and users' text stays text."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from itertools import chain
from typing import Any

Row = Mapping[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def json_lines(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    """One JSON array, a row to a line."""
    separator = "\n"
    yield "["
    for row in rows:
        yield separator + json.dumps({column: row[column] for column in columns}, default=_plain)
        separator = ",\n"
    yield "\n]\n"


def csv_lines(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    for cells in chain([columns], ([row[column] for column in columns] for row in rows)):
        line = io.StringIO()
        csv.writer(line).writerow(map(_cell, cells))
        yield line.getvalue()


def terminal_text(value: object) -> str:
    """Control characters are spelled out, so that a name cannot steer the terminal."""
    text = "-" if value is None else str(value)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        # A fraction is a string, because a JSON reader would make it a float.
        return int(value) if value.as_tuple().exponent == 0 else format(value, "f")
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _cell(value: object) -> object:
    if isinstance(value, str):
        return "'" + value if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return _plain(value) if isinstance(value, Decimal | date) else value
