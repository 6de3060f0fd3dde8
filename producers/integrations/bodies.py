"""Reads a copy of an HTTP body as it passes by on its way to the SDK."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from runmeter.producers.integrations.attempts import Attempt
from runmeter.producers.integrations.shield import shielded

_MEDIA = ("audio/", "image/", "video/", "application/octet-stream")
# Bedrock wraps each of Anthropic's events, in base64, in a binary frame.
_BEDROCK_EVENT = re.compile(rb'\{"bytes": ?"([A-Za-z0-9+/=]+)"')


class Body:
    """`decompress` is for a body with a content encoding, which is read only at its end."""

    def __init__(
        self, attempt: Attempt, content_type: str, decompress: Callable[[bytes], bytes] | None
    ) -> None:
        self._attempt = attempt
        self._is_media = content_type.startswith(_MEDIA) and not attempt.target.is_stream
        self._is_framed = "amazon.eventstream" in content_type
        self._is_events = attempt.target.is_stream or "event-stream" in content_type
        self._decompress = decompress
        self._held = bytearray()
        self._line = bytearray()
        self._data: list[bytes] = []

    def pass_on(self, chunk: bytes) -> Iterator[bytes]:
        """Yield the chunk an event at a time: only what the host goes on to ask for is read."""
        if self._is_events and not (self._decompress or self._is_framed):
            event: list[bytes] = []
            for part in chunk.splitlines(keepends=True):
                event.append(part)
                if self._read_part(part):
                    yield b"".join(event)
                    event.clear()
            if event:
                yield b"".join(event)
        else:
            if not self._is_media:
                self._held += chunk
            yield chunk

    def end(self, error: BaseException | None = None) -> None:
        """The last byte has come, or `error` has."""
        self._read_held()
        if isinstance(error, GeneratorExit):
            self._attempt.leave()
        else:
            self._attempt.end(error)

    @shielded
    def _read_held(self) -> None:
        if not self._attempt.open:
            return
        body, self._held = bytes(self._held), bytearray()
        if self._decompress:
            try:
                body = self._decompress(body)
            except Exception:
                # Each codec has its own error, and the SDK meets the same one.
                return
        if self._is_framed:
            for event in _BEDROCK_EVENT.findall(body):
                with suppress(ValueError):
                    self._attempt.feed(json.loads(base64.b64decode(event)))
        elif self._is_events:
            for part in (*body.splitlines(keepends=True), b"\n", b"\n"):
                self._read_part(part)
        else:
            with suppress(ValueError):
                self._attempt.record(json.loads(body))

    @shielded
    def _read_part(self, part: bytes) -> bool:
        """Take a line, or a piece of one, of server-sent events. True if it ends an event."""
        if not part.endswith((b"\n", b"\r")):
            self._line += part
            return False
        if self._line:
            part = bytes(self._line + part)
            self._line.clear()
        if part.startswith(b"data:"):
            self._data.append(part[5:])
        elif part in (b"\n", b"\r\n", b"\r"):
            data, self._data = b"".join(self._data), []
            with suppress(ValueError):
                self._attempt.feed(json.loads(data))
            return True
        return False
