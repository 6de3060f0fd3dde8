"""Reading a price file, and saying what is wrong with one."""

import json
import re
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from runmeter.errors import InvalidPrices
from runmeter.pricing.model import ModelPrices, PriceFile, Rates

MAX_FILE_BYTES = 16 * 1024 * 1024
# Under a tenth of a cent for a million tokens. The dearest models cost some hundred dollars.
_SMALLEST_LIKELY_RATE = 1000
_MAX_PROBLEMS_SHOWN = 10


def read_prices(path: str | PathLike[str]) -> PriceFile:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidPrices(f"Cannot read the price file {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InvalidPrices(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidPrices(f"{path} is not UTF-8 text. Save it with that encoding.") from None
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        raise InvalidPrices(f"{path} is not valid TOML: {error}{_hint(text, error)}") from None
    except RecursionError:
        raise InvalidPrices(f"{path} is nested too deeply to be a price file.") from None
    return parse_prices(document, str(path))


def parse_prices(document: dict[str, Any], source: str) -> PriceFile:
    try:
        return PriceFile.model_validate(document)
    except ValidationError as error:
        problems = [_problem(details) for details in error.errors(include_url=False)]
        raise InvalidPrices(_listing(f"{source} is not valid:", problems)) from None


def refuse_dollar_amounts(contents: PriceFile) -> None:
    """Catch 3 where 3_000_000 was meant."""
    problems = [
        f"{toml_path(['prices', key, *table_path(tier, threshold), name])} = {rate}: "
        f"for ${rate}, write {rate * 10**6:_}"
        for key, model in contents.prices.items()
        for tier, threshold, rates in model.tables()
        for name, rate in rates.by_name().items()
        if 0 < rate < _SMALLEST_LIKELY_RATE
    ]
    if problems:
        raise InvalidPrices(
            _listing("These rates look like dollars, but rates are in micro-USD:", problems)
            + "\nIf they are right, use `runmeter prices publish --allow-tiny-rates`."
        )


def table_path(tier: str | None, threshold: int | None) -> list[str | int]:
    """Where a table of rates stands under its model's key."""
    path: list[str | int] = []
    if tier is not None:
        path += ["tiers", tier]
    if threshold is not None:
        path += ["above_input_tokens", threshold]
    return path


def toml_path(parts: Iterable[str | int]) -> str:
    """A dotted key, as the file spells it."""
    return ".".join(
        text if re.fullmatch(r"[A-Za-z0-9_-]+", text) else toml_string(text)
        for text in map(str, parts)
    )


def toml_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _listing(heading: str, problems: list[str]) -> str:
    lines = problems[:_MAX_PROBLEMS_SHOWN]
    if len(problems) > len(lines):
        lines.append(f"and {len(problems) - len(lines)} more")
    return "\n  ".join([heading, *lines])


def _problem(details: ErrorDetails) -> str:
    place = toml_path(part for part in details["loc"] if part != "[key]")
    return f"{place}: {_cause(details)}" if place else _cause(details)


def _cause(details: ErrorDetails) -> str:
    field, value = str(details["loc"][-1]) if details["loc"] else "", details["input"]
    is_rate = field in Rates.model_fields
    match details["type"]:
        case "extra_forbidden":
            return _unknown_field(field)
        case "missing" if is_rate:
            return "is missing; every table needs it, and a free rate is written as 0"
        case "missing":
            return "is missing"
        case "int_type" if is_rate and isinstance(value, float):
            return f"{value} is not a whole number of micro-USD; $2.50 is written 2_500_000"
        case "int_type":
            return "must be a whole number, without quotes or a decimal point"
        case "greater_than_equal" if is_rate:
            return "a rate cannot be negative"
        case "list_type":
            return 'must be a list, such as ["one-name", "another"]'
        case "dict_type" | "model_type":
            return "must be a table, headed by its name in single square brackets"
        case "too_short":
            return "lists no model"
        case "value_error":
            return str(details["ctx"]["error"])
    return details["msg"].replace("Input should", "must")


def _unknown_field(field: str) -> str:
    known = [*ModelPrices.model_fields, *PriceFile.model_fields]
    if field in known:
        return "does not belong in this table"
    guesses = get_close_matches(field.lower(), known, n=1) or [
        name for name in known if name.startswith(field.lower())
    ]
    return f"unknown field; did you mean {guesses[0]}?" if guesses else "unknown field"


def _hint(text: str, error: ValueError) -> str:
    """The usual cause of a syntax error on that line."""
    position = re.search(r"at line (\d+), column (\d+)", str(error))
    if position:
        line = text.split("\n")[int(position[1]) - 1]
        found = line[int(position[2]) - 1 :][:1]
    else:
        line, found = text.rpartition("\n")[2], ""
    if found and not (found.isascii() and found.isprintable()):
        return f". The character there is {found!a}: use plain quotes, spaces and line ends."
    if line.startswith("```"):
        return ". Remove the Markdown fence (```) around the file."
    if re.match(r'\s*\[prices\.[^"\']*/', line):
        return '. Put the key in quotes: [prices."openai/gpt-4o-mini"]'
    if re.search(r"_usd_per_\w+\s*=", line):
        return ". Write a rate in digits alone, such as 150000 or 150_000."
    return "."
