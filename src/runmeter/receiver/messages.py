"""A request, a reply, and the ways in which a request or one of its items is refused."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import NamedTuple

JSON = "application/json"
PROTOBUF = "application/x-protobuf"


@dataclass(slots=True)
class Request:
    method: str
    path: str
    # By lower-case name.
    headers: dict[str, str]
    chunks: AsyncIterator[bytes]
    query: bytes = b""

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()


class Reply(NamedTuple):
    status: int
    content_type: str
    body: bytes
    headers: tuple[tuple[str, str], ...] = ()


class RequestRefused(Exception):
    """The cause is in our own words, and quotes nothing of the request."""

    def __init__(self, status: int, cause: str, *headers: tuple[str, str]) -> None:
        super().__init__(cause)
        self.status, self.headers = status, headers


def require_method(request: Request, method: str) -> None:
    if request.method != method:
        raise RequestRefused(405, f"the method must be {method}", ("Allow", method))


def try_later(cause: str) -> RequestRefused:
    """OTLP allows 429 too, but not every exporter retries that."""
    return RequestRefused(503, f"{cause}: try again")
