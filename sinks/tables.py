"""Moving the fold's states in and out of their tables."""

import asyncio
from collections.abc import AsyncIterable, Collection, Iterable
from dataclasses import fields
from operator import attrgetter
from typing import Generic, TypeVar

from runmeter.sinks.database import Connection
from runmeter.stream_processors.fold.rows import Row, cost_columns
from runmeter.stream_processors.fold.state import RunState, TurnState

COPY_TIMEOUT_S = 30

State = TypeVar("State", RunState, TurnState)


class StateTable(Generic[State]):
    """A table whose columns are a state's cost, and then its other fields in order."""

    def __init__(self, name: str, key: str, state: type[State], *, lock: str = "") -> None:
        others: list[str] = [field.name for field in fields(state)][1:]
        columns = "small_cost_pico_usd", "huge_cost_pico_usd", *others
        assignments = ", ".join(f"{column} = new.{column}" for column in columns if column != key)
        self._name = name
        self._key = key
        self._state: type[State] = state
        self._others = attrgetter(*others)
        self._select = f"""
            SELECT * FROM runmeter.{name} WHERE {key} = ANY(string_to_array($1, ' ')) {lock}
        """
        self._update = (
            f"UPDATE runmeter.{name} AS old SET {assignments} "
            f"FROM unnest($1::runmeter.{name}[]) AS new WHERE old.{key} = new.{key}"
        )

    async def load(self, connection: Connection, keys: Collection[str]) -> dict[str, State]:
        states = {}
        for row in await connection.fetch(self._select, as_words(keys)):
            small, huge, *others = row
            # The driver gives a Decimal, and sums of those round after 28 digits.
            states[row[self._key]] = self._state(int(huge or small), *others)
        return states

    async def insert(self, connection: Connection, states: list[State]) -> None:
        if states:
            await copy_rows(connection, self._name, map(self._row, states))

    async def update(self, connection: Connection, states: Iterable[State]) -> None:
        if rows := list(map(self._row, states)):
            await connection.execute(self._update, rows)

    def _row(self, state: State) -> Row:
        others: Row = self._others(state)
        return cost_columns(state.known_cost_pico_usd) + others


# Loading turns locks them, in key order. Whoever changes any row of a turn does that first.
TURNS = StateTable("turns", "id", TurnState, lock="ORDER BY id FOR UPDATE")
RUNS = StateTable("runs", "run_key", RunState)


def as_words(keys: Iterable[str]) -> str:
    """For `string_to_array`: the driver is slow over a list, and no key holds a space."""
    return " ".join(keys)


async def copy_rows(
    connection: Connection, table: str, rows: Iterable[Row] | AsyncIterable[Row]
) -> None:
    # While a full socket holds it up, the driver heeds neither its timeout nor a lost connection.
    async with asyncio.timeout(COPY_TIMEOUT_S):
        await connection.copy_records_to_table(table, records=rows, schema_name="runmeter")
