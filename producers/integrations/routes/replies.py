"""A request as a reader sees it, and the reader that serves unless a route names another."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from runmeter.producers.host.values import UNKNOWN
from runmeter.producers.integrations.routes.gateways import read_gateway
from runmeter.producers.readers import Reading, StreamReader, read
from runmeter.producers.readers.providers import aws_region_in, bedrock_region
from runmeter.producers.readers.words import in_region


@dataclass(slots=True, repr=False)
class Request:
    """It holds content, so nothing of it may be sent or logged."""

    provider: str
    model: str
    # As the SDK has it, as text or as httpx's URL. `str` gives the text of either.
    url: object
    path_values: Mapping[str, str]
    # The JSON body, or the fields of a form.
    body: Mapping[str, Any]
    is_stream: bool = False
    # The address has a surcharge for this model.
    is_regional: bool = False
    # We have asked for the stream's usage, which the host does not expect.
    hides_usage: bool = False
    # The client's own setting, for an address that names no region.
    aws_region: str | None = None
    # If `model` is an Azure deployment. It stands in where the reply names no model.
    model_in_body: str | None = None


def texts_of(*keys: str) -> tuple[tuple[re.Pattern[bytes], bytes], ...]:
    """For JSON keys that end in these: a pattern of the key and its text, and its replacement."""
    text = rb'": ?"(?:[^"\\\r\n]++|\\[^\r\n])*+"'
    return tuple((re.compile(key.encode() + text), key.encode() + b'":""') for key in keys)


class ReplyReader:
    """Reads one reply by its shape. It is made when the headers arrive, also those of an error.

    It is then given the body or else each chunk, unless the reply is an error or media. A subclass
    overrides those two to read another shape, and `amend` to add what the request or headers say.
    """

    # Whether the body is JSON Lines, as a batch's results are. Each line is then a chunk.
    reads_lines = False
    # From `texts_of`. An event that differs from the one before only in these is not even parsed.
    unread_texts: tuple[tuple[re.Pattern[bytes], bytes], ...] = ()
    # The result of a batch's request that the latest line held.
    last_result: Reading | None = None

    @classmethod
    def wants(cls, request: Request) -> bool:
        """False leaves the reply to a free request unwatched."""
        return True

    @classmethod
    def model_in(cls, body: Mapping[str, Any]) -> object:
        """The model of a request that names it elsewhere than in its path or in `model`."""
        return None

    def __init__(self, request: Request, status: int, headers: Mapping[str, str]) -> None:
        self.request = request
        # 0 if no reply came.
        self.status = status
        # Look them up in lower case.
        self.headers = headers
        self._stream: StreamReader | None = None
        self._reading: Reading | None = None

    @property
    def reading(self) -> Reading:
        """Made only if it is asked for, as most readers replace it."""
        if self._reading is None:
            self._reading = Reading()
        return self._reading

    @reading.setter
    def reading(self, reading: Reading) -> None:
        self._reading = reading

    def read_body(self, body: object) -> None:
        """Take the parsed JSON, or None for a body that is not JSON."""
        self.reading = read(self.request.provider, body)

    def read_chunk(self, chunk: object) -> None:
        """Take the parsed JSON of one event or line, or None for one that is not JSON."""
        if self._stream is None:
            self._stream = StreamReader(self.request.provider)
        self._stream.feed(chunk)

    def amend(self, reading: Reading) -> None:
        """Change the final reading: its units, cost, `extra_calls`, `pending_id` or `results`."""

    def read_headers(self, reading: Reading) -> None:
        if 200 <= self.status < 300:
            request = self.request
            read_gateway(reading, self.headers, request.provider, is_stream=request.is_stream)

    def in_aws_region(self, tier: str | None) -> str | None:
        """The tier, which on Bedrock has the request's region in front."""
        request = self.request
        if request.provider != "bedrock":
            return tier
        return in_region(aws_region_in(f"{request.url} {request.aws_region}"), tier)

    def lacks_aws_region(self) -> bool:
        """Whether Bedrock's price depends on a region that a gateway hides."""
        request = self.request
        return bedrock_region(f"{request.url} {request.aws_region}", str(request.model)) == UNKNOWN

    def has_final_chunk(self) -> bool:
        """Whether a stream that is closed now has said all that it had to."""
        if self._stream is None:
            return False
        reading = self._stream.reading(cut=True)
        return bool(reading.counts or reading.stop_reason)

    def finish(self, *, cut: bool) -> Reading:
        """`cut` says that the reply failed, or was left before its end."""
        reading = self._stream.reading(cut=cut) if self._stream else self.reading
        self.amend(reading)
        self.read_headers(reading)
        reading.model = reading.model or self.request.model_in_body
        return reading
