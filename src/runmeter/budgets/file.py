"""The file of budgets. Every mistake in it is reported with its line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from runmeter.contract.identity import encode_identity, identity_text
from runmeter.contract.limits import MAX_IDENTITY_LENGTH
from runmeter.contract.stops import LABEL, flat
from runmeter.errors import InvalidSettings
from runmeter.settings.toml_files import MAX_PROBLEMS_SHOWN, listing, read_toml

_DIMENSIONS = ("customer", "service", "agent", "user")
_HEADER = re.compile(r"""^[ \t]*\[\[[ \t]*["']?budgets["']?[ \t]*\]\]""", re.MULTILINE)


def _dimension(name: str) -> str:
    if name in _DIMENSIONS:
        return name
    if name.startswith(LABEL) and name != LABEL:
        return LABEL + encode_identity(name.removeprefix(LABEL))
    raise ValueError(f"{name!r} must be {', '.join(_DIMENSIONS)}, or a kept label as label:KEY")


def _value(value: object) -> str:
    text = identity_text(value)
    if text is None or len(text) > MAX_IDENTITY_LENGTH:
        raise ValueError(f"must be one name of at most {MAX_IDENTITY_LENGTH} characters")
    return encode_identity(text)


def _dollars(amount: object) -> Decimal:
    is_number = isinstance(amount, int | Decimal) and not isinstance(amount, bool)
    text = f"{Decimal(amount):f}" if is_number else str(amount).strip().removeprefix("$")  # type: ignore[arg-type]
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,12})?", text):
        raise ValueError('must be dollars in plain digits, such as "25" or "1200.50"')
    return Decimal(text)


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        pass
    else:
        # PostgreSQL reads CET and the like as abbreviations, which have no summer time.
        if name == "UTC" or "/" in name:
            return name
    raise ValueError(f"{name!r} must be UTC or a zone such as Europe/Berlin")


Dimension = Annotated[str, AfterValidator(_dimension)]
Value = Annotated[str, BeforeValidator(_value)]
_sorted = AfterValidator(lambda values: sorted(set(values)))


class Budget(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, populate_by_name=True)

    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,200}$")]
    each: Dimension | None = None
    excepted: Annotated[list[Value], _sorted, Field(alias="except")] = []
    where: Annotated[
        dict[Dimension, Value],
        BeforeValidator(lambda x: flat(x) if isinstance(x, dict) and _has_labels(x) else x),
    ] = {}
    usd: Annotated[Decimal, BeforeValidator(_dollars)]
    per: Literal["day", "week", "month"]
    tz: Annotated[str, AfterValidator(_zone)] = "UTC"
    alert_at: Annotated[list[Annotated[int, Field(ge=1, le=10_000)]], _sorted] = [100]
    stop: bool = False
    allow_unpriced: bool = False

    @property
    def dimensions(self) -> set[str]:
        return {*self.where, *filter(None, [self.each])}

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.each in self.where:
            raise ValueError(f"{self.each} is in both `each` and `where`")
        if self.excepted and not self.each:
            raise ValueError("`except` lists values of `each`, which is missing")
        if "user" in self.dimensions and self.dimensions - {"user", "service", "customer"}:
            raise ValueError("totals by user can be narrowed only by service and customer")
        return self


@dataclass
class BudgetFile:
    path: Path
    text: str
    budgets: list[Budget]

    def refuse(self, problems: list[tuple[int, str | None, str]]) -> None:
        """Each problem has the number of its budget, the field at fault, and the cause."""
        if not problems:
            return
        starts = [header.start() for header in _HEADER.finditer(self.text)]
        shown = [self._describe(starts, *problem) for problem in problems[:MAX_PROBLEMS_SHOWN]]
        # The others are only counted.
        shown += [""] * len(problems[MAX_PROBLEMS_SHOWN:])
        raise InvalidSettings(listing(f"{self.path} is not valid, so nothing was changed:", shown))

    def _describe(self, starts: list[int], number: int, field: str | None, cause: str) -> str:
        start = starts[number] if 0 <= number < len(starts) else 0
        end = starts[number + 1] if 0 <= number < len(starts) - 1 else len(self.text)
        name = re.escape(field or "budgets")
        key = re.compile(rf"""^[ \t]*(\[+(budgets\.)?)?["']?{name}\b""", re.MULTILINE)
        found = key.search(self.text, start, end)
        line = self.text.count("\n", 0, found.start() if found else start) + 1
        return f"line {line}: {field}: {cause}" if field else f"line {line}: {cause}"


def read_budgets(path: Path) -> BudgetFile:
    text, document = read_toml(path, "file of budgets", InvalidSettings, _hint)
    file = BudgetFile(path, text, [])
    file.refuse(list(_validate(document, file.budgets)))
    return file


def _validate(
    document: dict[str, Any], budgets: list[Budget]
) -> Iterator[tuple[int, str | None, str]]:
    for key in document.keys() - {"budgets"}:
        yield -1, key, "is outside any budget: begin each with a line [[budgets]]"
    tables, names = document.get("budgets"), set()
    if not isinstance(tables, list):
        yield -1, None, "begin each budget with a line [[budgets]]; for none, write budgets = []"
        return
    for number, table in enumerate(tables):
        try:
            budgets.append(budget := Budget.model_validate(table))
        except ValidationError as error:
            for problem in error.errors():
                yield number, str(problem["loc"][0]) if problem["loc"] else None, _cause(problem)
            continue
        if budget.name in names:
            yield number, "name", "an earlier budget has this name"
        names.add(budget.name)


def _has_labels(where: dict[str, Any]) -> bool:
    return isinstance(where.get("labels"), dict)


def _cause(problem: ErrorDetails) -> str:
    match problem["type"]:
        case "extra_forbidden":
            known = [field.alias or name for name, field in Budget.model_fields.items()]
            guesses = get_close_matches(str(problem["loc"][0]).lower(), known, n=1)
            return f"unknown field; did you mean {guesses[0]}?" if guesses else "unknown field"
        case "missing":
            return "is missing"
        case "value_error":
            return str(problem["ctx"]["error"])
        case "string_pattern_mismatch":
            return "must be 1 to 200 characters on one line"
        case "int_type":
            return "must be whole percentages, such as [50, 80, 100]"
    return problem["msg"].replace("Input should", "must")


def _hint(line: str) -> str:
    if re.match(r"\s*usd\s*=", line):
        return '. Write dollars in quotes and without commas: usd = "1200.50"'
    return "."
