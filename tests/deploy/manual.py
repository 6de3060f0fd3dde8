"""What docs/operations.md tells an operator, so that the tests do exactly that."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/operations.md").read_text()


def table(first_heading):
    """The rows of the table with this first heading, as lists of cells."""
    [text] = re.findall(rf"^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in text.splitlines()]


def block(containing):
    """The lines of the one block of code that has this text."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    [text] = [text for text in blocks if containing in text]
    return text.splitlines()
