"""Reading a TOML file that a person wrote, with errors that name the cause."""

import re
import tomllib
from collections.abc import Callable
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Any

from runmeter.errors import RunmeterError

MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_PROBLEMS_SHOWN = 10

# The keys that lead to a value, such as ("customers", "acme", "markup").
Place = tuple[str, ...]


def read_toml(
    path: str | PathLike[str], kind: str, refusal: type[RunmeterError], hint: Callable[[str], str]
) -> tuple[str, dict[str, Any]]:
    """The text and what it says. `hint` ends the message about a line that is not TOML."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise refusal(f"Cannot read the {kind} {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise refusal(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise refusal(f"{path} is not UTF-8 text. Save it with that encoding.") from None
    try:
        return text, tomllib.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError) as error:
        raise refusal(f"{path} is not valid TOML: {error}{_cause(text, error, hint)}") from None
    except RecursionError:
        raise refusal(f"{path} is nested too deeply to be a {kind}.") from None


def line_numbers(text: str) -> Callable[[Place], int]:
    """Finds the line of a value or, for one that has none to itself, of what holds it."""
    numbers: dict[Place, int] = {(): 1}
    section: Place = ()
    for number, line in enumerate(text.split("\n"), 1):
        try:
            value: Any = tomllib.loads(line.strip())
        except (ValueError, RecursionError):
            continue
        is_heading = line.lstrip().startswith("[")
        place = () if is_heading else section
        while isinstance(value, dict) and value:
            key, value = next(iter(value.items()))
            numbers.setdefault(place := (*place, key), number)
        section = place if is_heading else section

    def line_of(place: Place) -> int:
        return numbers.get(place) or line_of(place[:-1])

    return line_of


def listing(heading: str, problems: list[str]) -> str:
    lines = problems[:MAX_PROBLEMS_SHOWN]
    if len(problems) > len(lines):
        lines.append(f"and {len(problems) - len(lines)} more")
    return "\n  ".join([heading, *lines])


def _cause(text: str, error: Exception, hint: Callable[[str], str]) -> str:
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
    return hint(line)
