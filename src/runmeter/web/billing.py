"""Budgets, statements and the list of customers' tokens, for the team: as pages, JSON and CSV."""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import Response
from pydantic import Field

from runmeter.budgets import status
from runmeter.formats import Row
from runmeter.history.reports.extent import Extent
from runmeter.history.reports.notes import worker_lag
from runmeter.history.reports.selection import LABEL, label_key
from runmeter.periods import Period, time_of
from runmeter.portal import tokens
from runmeter.sinks.database import Database
from runmeter.statements import Statement, Statements, Terms, list_closings, read_terms
from runmeter.statements.finding import find_statements, open_periods
from runmeter.statements.rows import CLOSING_COLUMNS, closing_row, line_rows, statement_rows
from runmeter.web.questions import Filters, Format, OpenDatabase, Question
from runmeter.web.rendering import render
from runmeter.web.replies import RESPONSES, csv_reply, json_reply

_PAGE_ROWS = 100

router = APIRouter()
_rows_route = partial(router.get, response_model=list[dict[str, Any]], responses=RESPONSES)


class Export(Question):
    format: Format = "json"


class BudgetsQuestion(Question):
    budget: str | None = None
    subject: str | None = Field(None, description="A customer, a user or the like.")
    stopped: bool = False


class BudgetsExport(BudgetsQuestion, Export):
    limit: int | None = None


class StatementsQuestion(Question):
    period: str = Field("", description="A month or days. By default, the current month.")
    customer: list[str] = Field([], description="Only these customers.")
    without_customer: bool = False

    def customers(self) -> list[str | None] | None:
        return [*self.customer, *[None] * self.without_customer] or None

    def url_of(self, customer: str | None) -> str:
        own = {"without_customer": "true"} if customer is None else {"customer": customer}
        return StatementsQuestion(period=self.period).url("/statements", **own)


class StatementsExport(StatementsQuestion, Export):
    totals: bool = Field(False, description="One row for each statement, without lines.")


class TokensExport(Export):
    customer: str | None = None


@_rows_route("/api/budgets")
async def budgets(question: Annotated[BudgetsExport, Query()], database: OpenDatabase) -> Response:
    """What is spent and left of each budget in its current period, the fullest first."""
    async with database.reading() as connection:
        options = question.model_dump(exclude={"format"})
        found = await status.read_budget_status(connection, **options)
    return await _rows("budgets", status.COLUMNS, (own.as_row() for own in found), question.format)


@_rows_route("/api/statements")
async def statements(
    question: Annotated[StatementsExport, Query()], database: OpenDatabase
) -> Response:
    """The statements of a closed period or, without `closed_at`, a preview."""
    found, _ = await _statements(database, question)
    rows = statement_rows(found, nested=question.format == "json", totals=question.totals)
    return await _rows("statements", *rows, question.format)


@_rows_route("/api/closings")
async def closings(question: Annotated[Export, Query()], database: OpenDatabase) -> Response:
    """The closed periods."""
    async with database.reading() as connection:
        found = await list_closings(connection)
    return await _rows("closings", CLOSING_COLUMNS, map(closing_row, found), question.format)


@_rows_route("/api/tokens")
async def customer_tokens(
    question: Annotated[TokensExport, Query()], database: OpenDatabase
) -> Response:
    """Whose each customer's token is, and whether it is revoked. Never the token itself."""
    async with database.reading() as connection:
        found = await tokens.list_tokens(connection, question.customer)
    return await _rows("tokens", tokens.COLUMNS, (own.as_row() for own in found), question.format)


@router.get("/budgets", include_in_schema=False)
async def budgets_page(
    question: Annotated[BudgetsQuestion, Query()], database: OpenDatabase
) -> Response:
    async with database.reading() as connection:
        options = question.model_dump()
        found = await status.read_budget_status(connection, **options, limit=_PAGE_ROWS + 1)
        lag, extent = await worker_lag(connection), await Extent.read(connection)
    return render(
        "budgets.html",
        question=question,
        budgets=found[:_PAGE_ROWS],
        has_more=len(found) > _PAGE_ROWS,
        lag=lag,
        counted_since=partial(_counted_since, extent),
        spend_url=partial(_url_behind_budget, extent),
    )


@router.get("/statements", include_in_schema=False)
async def statements_page(
    question: Annotated[StatementsQuestion, Query()], database: OpenDatabase
) -> Response:
    found, periods = await _statements(database, question)
    each, own_tokens = found.by_customer(), []
    if len(question.customer) == 1:
        async with database.reading() as connection:
            own_tokens = await tokens.list_tokens(connection, question.customer[0])
    totals: dict[str, Decimal] = {}
    for own in each:
        if own.customer is not None and own.amount is not None:
            totals[own.currency] = totals.get(own.currency, 0) + own.amount
    return render(
        "statements.html",
        question=question.model_copy(update={"period": found.closing.name}),
        periods=periods,
        closing=found.closing,
        notes=[*found.closing.lacked.values(), *found.notes],
        statements=sorted(each, key=lambda own: -(own.known_cost_pico_usd or 0))[:_PAGE_ROWS],
        count=len(each),
        totals=totals,
        tokens=own_tokens,
        line_rows=line_rows,
        spend_url=_url_of_spend,
    )


async def _statements(
    database: Database, question: StatementsQuestion
) -> tuple[Statements, list[str]]:
    """With the names of all periods, newest first."""
    async with database.reading() as connection:
        closed = sorted(await list_closings(connection), key=lambda own: own.period.start)
        terms = await read_terms(connection, customers=[]) or Terms()
        periods = [*(own.name for own in closed), *open_periods(closed, terms)][::-1]
        period, customers = question.period or periods[0], question.customers()
        return await find_statements(connection, period, customers=customers), periods


def _counted_since(extent: Extent, budget: status.BudgetStatus) -> datetime:
    """Spend has a label only from when that was kept."""
    keys = (label_key(name) for name in budget.match if name.startswith(LABEL))
    kept = (time_of(extent.kept_label_since_ms.get(key, 0)) for key in keys)
    return max([budget.starts_at, *kept])


def _url_behind_budget(extent: Extent, budget: status.BudgetStatus) -> str:
    filters = Filters().during(Period(_counted_since(extent, budget), budget.ends_at))
    for dimension, value in budget.match.items():
        filters = filters.only(dimension, value)
    return filters.url_behind("cost")


def _url_of_spend(statement: Statement) -> str:
    """No figure links there: a statement has adjustments, and a closed one no later changes."""
    period = statement.closing.period
    return Filters(tz=str(period.zone)).during(period).only("customer", statement.customer).url("/")


async def _rows(name: str, columns: Sequence[str], rows: Iterable[Row], form: Format) -> Response:
    """On a thread, since all customers' lines take seconds to write."""
    if form == "csv":
        return await asyncio.to_thread(csv_reply, name, columns, rows)
    return await asyncio.to_thread(
        lambda: json_reply([{c: row[c] for c in columns} for row in rows])
    )
