"""Which of Kafka's offsets are in the database. They never decide that a record is skipped."""

from collections.abc import Sequence
from typing import NamedTuple

from runmeter.sinks.database import Connection
from runmeter.sql import query


class Stretch(NamedTuple):
    """Offsets that were read through. Not each is a record: transaction markers have them too."""

    topic: str
    topic_id: str
    partition: int
    start_offset: int
    end_offset: int


class Sighting(NamedTuple):
    """What Kafka holds of a partition, and how far its reader has come."""

    topic: str
    topic_id: str
    partition: int
    first_offset: int
    position: int
    end_offset: int
    truncated: bool = False


async def add_offsets(connection: Connection, stretches: Sequence[Stretch]) -> None:
    if stretches:
        await connection.execute(query("add_offsets"), *zip(*stretches, strict=True))


async def reconcile(
    connection: Connection, survey: Sequence[Sighting], *, age_ms: int
) -> dict[tuple[str, int], int]:
    """Note what Kafka deleted unread, and return where each partition is to go on.

    All that the reader fetched before the survey must have been stored by now.
    """
    # Adding nothing makes sure that each row exists, and locks it.
    await add_offsets(connection, [Stretch(s.topic, s.topic_id, s.partition, 0, 0) for s in survey])
    for s in survey:
        if s.truncated:
            place = (s.topic, s.topic_id, s.partition)
            await connection.execute(
                query("truncate_offsets"), *place, s.first_offset, s.end_offset
            )
    *columns, _ = zip(*survey, strict=True)
    rows = await connection.fetch(query("reconcile_offsets"), *columns, age_ms)
    return {(topic, partition): offset for topic, partition, offset in rows}
