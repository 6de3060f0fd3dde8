"""Reads usage, model, tier and stop reason from providers' responses, and nothing else.

Nothing here raises or imports an SDK. What cannot be read gives a `Reading` without counts.
"""

import logging
from dataclasses import replace

from runmeter.producers.readers.fields import Unreadable, fields
from runmeter.producers.readers.reading import Reading
from runmeter.producers.readers.shapes import as_response, reader_for, stream_for
from runmeter.producers.readers.stream import Stream

__all__ = ["Reading", "StreamReader", "read"]

log = logging.getLogger(__name__)


def read(provider: str, response: object) -> Reading:
    """Read an SDK's response object or its dict. `provider` settles what the shape leaves open."""
    reading = Reading()
    try:
        get = as_response(response)
        reader_for(get)(provider.lower(), get, reading)
    except Exception as error:
        _log_unreadable(error)
    return reading


class StreamReader:
    """Reads a streamed response, chunk by chunk, and keeps none of its content."""

    __slots__ = ("_provider", "_stream", "_unreadable")

    def __init__(self, provider: str) -> None:
        self._provider = provider
        self._stream: Stream | None = None
        self._unreadable = False

    @property
    def has_begun(self) -> bool:
        return self._stream is not None

    def feed(self, chunk: object) -> None:
        try:
            get = fields(chunk)
            if self._stream is None:
                if (stream_type := stream_for(get)) is None:
                    return
                self._stream = stream_type(self._provider.lower())
            self._stream.feed(get)
        except Exception as error:
            # This chunk may have held the final usage, so no earlier one can stand in for it.
            if not self._unreadable:
                _log_unreadable(error)
            self._unreadable = True

    def reading(self, *, cut: bool = False) -> Reading:
        """The final usage, or no counts if it has not come.

        `cut` says that the stream failed or was left before its end. A running snapshot then
        counts only if a chunk said that the answer was finished.
        """
        if self._stream is None:
            return Reading()
        if self._unreadable or (cut and not self._stream.ended()):
            return replace(self._stream.reading, counts={})
        return replace(self._stream.reading)


def _log_unreadable(error: Exception) -> None:
    # Another's exception may quote the response.
    reason = error if type(error) is Unreadable else type(error).__name__
    log.debug("op=usage_read status=unreported reason=%r", str(reason))
