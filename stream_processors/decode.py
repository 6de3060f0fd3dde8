"""From bytes to validated records. What is refused is described, never quoted."""

from contextlib import suppress
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from runmeter.contract import wire
from runmeter.contract.limits import MAX_RECORD_BYTES, MAX_SEGMENTS, WIRE_VERSION

_validate_record = TypeAdapter(wire.Record).validator.validate_json
_validate_segment = TypeAdapter(wire.Segment, config=wire.CLOSED).validator.validate_json

_FIELD_NAMES = {
    name
    for shape in (wire.Record, wire.Segment, wire.Parent, wire.Pin, wire.Start, wire.Call, wire.End)
    for name in shape.__annotations__
}
# For each shape that may be an array: the field that holds it, where that stands in an error's
# path, and where the position in the array does.
_ARRAYS = (("segments", 0, 2, wire.Segment), ("calls", 2, 4, wire.Call), ("end", 2, 3, wire.End))
_REASONS = {"extra_forbidden": "unknown_field", "missing": "missing_field"}


class Message(NamedTuple):
    """A record's bytes and where Kafka had them. Direct mode gives only the bytes."""

    value: bytes | None
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    timestamp_ms: int | None = None

    @property
    def position(self) -> str:
        """Unique even if the topic was recreated, and the same on every delivery."""
        return f"{self.topic}/{self.partition}/{self.offset}/{self.timestamp_ms}"


class Reject(NamedTuple):
    message: Message
    reason: str
    fields: str | None = None
    run_key: str | None = None
    sequence: int | None = None

    @property
    def id(self) -> str:
        """A producer may send an event again at another offset, but it is listed once."""
        return f"{self.run_key}/{self.sequence}" if self.run_key else self.message.position


def decode(message: Message) -> tuple[wire.Record | None, Reject | None]:
    """Both are there if only some of the record's segments are bad."""
    if not message.value:
        return None, Reject(message, "empty")
    if len(message.value) > MAX_RECORD_BYTES:
        return None, Reject(message, "too_large")
    try:
        return _validate_record(message.value), None
    except ValidationError as error:
        return _salvage(message, message.value, error)


def _salvage(
    message: Message, value: bytes, error: ValidationError
) -> tuple[wire.Record | None, Reject]:
    try:
        parsed = from_json(value, allow_inf_nan=False)
    except ValueError:
        return None, Reject(message, "not_json")
    version = parsed.get("version") if isinstance(parsed, dict) else None
    if isinstance(version, int) and version > WIRE_VERSION:
        return None, Reject(message, "newer_version", "version")
    return _without_bad_segments(parsed), Reject(message, *_describe(error))


def _describe(error: ValidationError) -> tuple[str, str | None]:
    problem = error.errors(include_url=False, include_context=False, include_input=False)[0]
    kind = problem["type"]
    reason = _REASONS.get(kind) or ("wrong_type" if kind.endswith("_type") else "invalid_value")
    path = list(problem["loc"])
    for name, name_at, at, shape in _ARRAYS:
        if len(path) > at and path[name_at] == name:
            path[at] = dict[str | int, str](enumerate(shape._fields)).get(path[at], path[at])
    # The path can hold an unknown key or a label's name, and either could be content.
    return reason, ".".join(str(part) for part in path if part in _FIELD_NAMES) or None


def _without_bad_segments(parsed: object) -> wire.Record | None:
    """One run's bad segment must not cost the other runs of its record."""
    if not isinstance(parsed, dict):
        return None
    segments = parsed.get("segments")
    if not isinstance(segments, list) or len(segments) > MAX_SEGMENTS:
        return None
    try:
        record: wire.Record = _validate_record(to_json(parsed | {"segments": []}))
    except ValidationError:
        return None
    for segment in segments:
        with suppress(ValidationError):
            record["segments"].append(_validate_segment(to_json(segment)))
    return record
