"""From bytes to validated records. What is refused is described, never quoted."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from runmeter.contract import wire
from runmeter.contract.limits import MAX_RECORD_BYTES, MAX_SEGMENTS, WIRE_VERSION

_validate_record = TypeAdapter(wire.Record).validate_json
_validate_segment = TypeAdapter(wire.Segment).validate_json

_FIELD_NAMES = {
    name
    for shape in (wire.Record, wire.Segment, wire.Parent, wire.Pin, wire.Start, wire.Call, wire.End)
    for name in shape.__annotations__
}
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


class Batch(NamedTuple):
    records: list[tuple[Message, wire.Record]]
    rejects: list[Reject]


def decode(messages: Iterable[Message]) -> Batch:
    batch = Batch([], [])
    for message in messages:
        if not message.value:
            batch.rejects.append(Reject(message, "empty"))
        elif len(message.value) > MAX_RECORD_BYTES:
            batch.rejects.append(Reject(message, "too_large"))
        else:
            try:
                batch.records.append((message, _validate_record(message.value)))
            except ValidationError as error:
                _refuse(message, message.value, error, batch)
    return batch


def _refuse(message: Message, value: bytes, error: ValidationError, batch: Batch) -> None:
    try:
        parsed = from_json(value, allow_inf_nan=False)
    except ValueError:
        batch.rejects.append(Reject(message, "not_json"))
        return
    version = parsed.get("version") if isinstance(parsed, dict) else None
    if isinstance(version, int) and version > WIRE_VERSION:
        batch.rejects.append(Reject(message, "newer_version", "version"))
        return
    batch.rejects.append(Reject(message, *_describe(error)))
    if record := _without_bad_segments(parsed):
        batch.records.append((message, record))


def _describe(error: ValidationError) -> tuple[str, str | None]:
    problem = error.errors(include_url=False, include_context=False, include_input=False)[0]
    kind = problem["type"]
    reason = _REASONS.get(kind) or ("wrong_type" if kind.endswith("_type") else "invalid_value")
    # The path can hold an unknown key or a label's name, and either could be content.
    return reason, ".".join(str(part) for part in problem["loc"] if part in _FIELD_NAMES) or None


def _without_bad_segments(parsed: object) -> wire.Record | None:
    """One run's bad segment must not cost the other runs of its record."""
    if not isinstance(parsed, dict):
        return None
    segments = parsed.get("segments")
    if not isinstance(segments, list) or len(segments) > MAX_SEGMENTS:
        return None
    try:
        record = _validate_record(to_json(parsed | {"segments": []}))
    except ValidationError:
        return None
    for segment in segments:
        with suppress(ValidationError):
            record["segments"].append(_validate_segment(to_json(segment)))
    return record
