"""Moving the fold's states in and out of their tables."""

import asyncio
from collections.abc import AsyncIterable, Collection, Iterable
from dataclasses import fields
from operator import attrgetter
from typing import Generic, TypeVar

from runmeter.sinks.database import Connection
from runmeter.stream_processors.fold.rows import Row
from runmeter.stream_processors.fold.state import RunState, TurnState

COPY_TIMEOUT_S = 30

State = TypeVar("State", RunState, TurnState)


class StateTable(Generic[State]):
    """A table whose columns are the fields of a state, in order."""

    def __init__(self, name: str, key: str, state: type[State], *, lock: str = "") -> None:
        columns = [field.name for field in fields(state)]
        assignments = ", ".join(f"{column} = new.{column}" for column in columns if column != key)
        self._name = name
        self._key = key
        self._state: type[State] = state
        self._row = attrgetter(*columns)
        self._select = f"SELECT * FROM runmeter.{name} WHERE {key} = ANY($1) {lock}"
        self._update = (
            f"UPDATE runmeter.{name} AS old SET {assignments} "
            f"FROM unnest($1::runmeter.{name}[]) AS new WHERE old.{key} = new.{key}"
        )

    async def load(self, connection: Connection, keys: Collection[str]) -> dict[str, State]:
        states = {}
        for row in await connection.fetch(self._select, list(keys)):
            state = states[row[self._key]] = self._state(*row)
            # The driver gives a Decimal, and sums of those round after 28 digits.
            state.known_cost_pico_usd = int(state.known_cost_pico_usd)
        return states

    async def insert(self, connection: Connection, states: list[State]) -> None:
        if states:
            await copy_rows(connection, self._name, map(self._row, states))

    async def update(self, connection: Connection, states: Iterable[State]) -> None:
        if rows := list(map(self._row, states)):
            await connection.execute(self._update, rows)


# Loading turns locks them, in key order. Whoever changes any row of a turn does that first.
TURNS = StateTable("turns", "id", TurnState, lock="ORDER BY id FOR UPDATE")
RUNS = StateTable("runs", "run_key", RunState)


async def copy_rows(
    connection: Connection, table: str, rows: Iterable[Row] | AsyncIterable[Row]
) -> None:
    # While a full socket holds it up, the driver heeds neither its timeout nor a lost connection.
    async with asyncio.timeout(COPY_TIMEOUT_S):
        await connection.copy_records_to_table(table, records=rows, schema_name="runmeter")
