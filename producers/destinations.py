"""Where records go: to Kafka, or in direct mode straight into PostgreSQL."""

import re
from typing import Protocol
from urllib.parse import parse_qs, urlsplit

from runmeter.errors import InvalidSettings, needs_extra
from runmeter.settings import Settings

_DATABASE_SERVER = re.compile(r"(?:\[[^]]+\]|[^:@]*)(?::(?P<port>[0-9]{0,5}))?")


class Destination(Protocol):
    """Made on the host's thread, so that wrong settings show at once, and used on the sender's."""

    async def send(self, producer_id: str, record: bytes) -> None:
        """Return once the record is durable. A `RunmeterError` says why it may not be."""

    async def close(self) -> None: ...


def destination_for(settings: Settings) -> Destination:
    if not settings.kafka_servers:
        return Direct(settings)
    # Kafka's client is slow to import, and only this destination needs it.
    from runmeter.producers.kafka_topic import KafkaTopic

    return KafkaTopic(settings)


class Direct:
    """Does the worker's job on the sender's thread."""

    def __init__(self, settings: Settings) -> None:
        with needs_extra("postgres"):
            from runmeter.sinks.database import Database
            from runmeter.stream_processors.decode import Message
            from runmeter.stream_processors.ingest import Ingest

        url = settings.url.get_secret_value() if settings.url else ""
        if not _has_valid_servers(url):
            raise InvalidSettings(
                "RUNMETER_URL must be postgresql://USER:PASSWORD@HOST:PORT/NAME, with a port "
                "from 1 to 65535, and special characters percent-encoded"
            )
        self._database = Database(url)
        self._ingest = Ingest(self._database)
        self._message = Message

    async def send(self, producer_id: str, record: bytes) -> None:
        await self._ingest.store([self._message(record)])

    async def close(self) -> None:
        await self._database.close()


def _has_valid_servers(url: str) -> bool:
    """The driver reads the URL only as it connects, which is too late to raise."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    servers = parts.netloc.split("@", 1)[-1].split(",")
    for ports in parse_qs(parts.query).get("port", ()):
        servers += (f":{port}" for port in ports.split(","))
    matches = map(_DATABASE_SERVER.fullmatch, servers)
    return all(match and 0 < int(match["port"] or 1) <= 65535 for match in matches)
