"""All of runmeter's SQL: numbered migrations, named queries and examples."""

from functools import cache
from importlib.resources import files


@cache
def query(name: str) -> str:
    """The text of `queries/<name>.sql`."""
    return (files(__name__) / "queries" / f"{name}.sql").read_text(encoding="utf-8")
