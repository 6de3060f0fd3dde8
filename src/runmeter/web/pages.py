"""The pages."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import Response

from runmeter.history.reports import list_turns, read_turn
from runmeter.history.reports.turns import MAX_PAGE
from runmeter.periods import parse_zone
from runmeter.status import read_status
from runmeter.web.api import NO_SUCH_RUN, OpenDatabase
from runmeter.web.charts import charts
from runmeter.web.overview import read_overview
from runmeter.web.questions import (
    Filters,
    HealthQuestion,
    OverviewQuestion,
    RunsQuestion,
    TurnQuestion,
)
from runmeter.web.rendering import render
from runmeter.web.timeline import Timeline

_TIMELINE_EVENTS = 1500

router = APIRouter(include_in_schema=False)


@router.get("/")
async def overview(
    question: Annotated[OverviewQuestion, Query()], database: OpenDatabase
) -> Response:
    selection, window = question.selection(), HealthQuestion().duration()
    async with database.reading() as connection:
        overview = await read_overview(connection, selection, question.by)
        status = await read_status(connection, window=window)
    return render(
        "overview.html",
        question=question,
        filters=question.shared(),
        period=overview.ranking.period,
        overview=overview,
        charts=charts(overview, question.shared()),
        health=status,
    )


@router.get("/runs")
async def runs(question: Annotated[RunsQuestion, Query()], database: OpenDatabase) -> Response:
    selection = question.selection()
    options = question.model_dump(include={"status", "order", "limit", "after"})
    async with database.reading() as connection:
        page = await list_turns(connection, selection, **options)
    return render(
        "runs.html",
        # Any other choice starts again from the first page.
        question=question.model_copy(update={"after": None}),
        is_first_page=question.after is None,
        filters=question.shared(),
        period=selection.period,
        page=page,
        max_page=MAX_PAGE,
    )


@router.get("/runs/{key}")
async def turn(
    key: str, question: Annotated[TurnQuestion, Query()], database: OpenDatabase
) -> Response:
    zone = parse_zone(question.tz)
    async with database.reading() as connection:
        tree = await read_turn(
            connection, key, zone=zone, limit=_TIMELINE_EVENTS, after=question.after
        )
    if tree is None:
        raise HTTPException(404, NO_SUCH_RUN)
    return render(
        "turn.html",
        question=question,
        filters=Filters(tz=question.tz),
        tree=tree,
        turn=tree.turn,
        timeline=Timeline.of(tree),
    )


@router.get("/health")
async def health(question: Annotated[HealthQuestion, Query()], database: OpenDatabase) -> Response:
    window = question.duration()
    async with database.reading() as connection:
        status = await read_status(connection, window=window)
    return render("health.html", question=question, health=status)
