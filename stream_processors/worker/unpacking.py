"""Unpacking Kafka's compressed batches a record at a time.

aiokafka expands a whole batch at once, and the 1 MB that a broker accepts can hold gigabytes.
"""

import gzip
import io
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import lz4.frame  # type: ignore[import-untyped]
import zstandard
from aiokafka.consumer import fetcher
from aiokafka.record.memory_records import MemoryRecords

from runmeter.contract.limits import MAX_RECORD_BYTES

# Of a batch's header: its attributes and number of records.
_HEADER = struct.Struct(">21xh34xi")
_LENGTH_ENDS_AT = 12
_CHUNK_BYTES = 2**20
# Snappy, number 2, is left to aiokafka: it cannot expand more than 22 times.
_CODECS: dict[int, Callable[[io.BytesIO], Any]] = {
    1: gzip.open,
    3: lz4.frame.open,
    4: lambda packed: zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True),
}


def unpack_by_record() -> None:
    """Have this process's consumers do so."""
    fetcher.MemoryRecords = _Batches


class _Oversized(bytes):
    """Stands for a value that was too large to keep. Only its length is asked for."""

    size: int

    def __len__(self) -> int:
        return self.size


class _Record(NamedTuple):
    offset: int
    timestamp: int
    timestamp_type: int
    value: bytes | None
    key: None = None
    checksum: None = None
    headers: tuple[()] = ()


class _Batches:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._start = 0
        self._batches = MemoryRecords(data)
        self.has_next = self._batches.has_next

    def size_in_bytes(self) -> int:
        """Told of bytes that make no whole batch, aiokafka would skip an offset."""
        return 0

    def next_batch(self) -> object:
        batch, start = self._batches.next_batch(), self._start
        self._start += _LENGTH_ENDS_AT + int.from_bytes(self._data[start + 8 : start + 12])
        if getattr(batch, "magic", 0) < 2:
            return batch
        attributes, count = _HEADER.unpack_from(self._data, start)
        if codec := _CODECS.get(attributes & 7):
            packed = io.BytesIO(self._data[start + _HEADER.size : self._start])
            return _CompressedBatch(batch, io.BufferedReader(codec(packed)), count)
        return batch


class _CompressedBatch:
    def __init__(self, batch: Any, stream: io.BufferedReader, count: int) -> None:
        self._batch = batch
        self._stream = stream
        self._count = count

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[_Record]:
        batch = self._batch
        for _ in range(self._count):
            record = _Fields(self._stream)
            record.skip(1)  # attributes
            timestamp = batch.first_timestamp + record.number()
            offset = batch.base_offset + record.number()
            record.skip(record.number())  # key
            value = record.value()
            record.skip(record.unread_bytes)  # headers
            if batch.timestamp_type:
                timestamp = batch.max_timestamp
            yield _Record(offset, timestamp, batch.timestamp_type, value)


class _Fields:
    """Reads the fields of the next record in a stream."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._read = stream.read
        self.unread_bytes = 0
        self.unread_bytes = self.number()

    def number(self) -> int:
        """A zigzag varint."""
        number = shift = 0
        while True:
            (byte,) = self._read(1)
            self.unread_bytes -= 1
            number |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return (number >> 1) ^ -(number & 1)

    def value(self) -> bytes | None:
        size = self.number()
        if size < 0:
            return None
        if size > MAX_RECORD_BYTES:
            self.skip(size)
            oversized = _Oversized()
            oversized.size = size
            return oversized
        self.unread_bytes -= size
        return self._read(size)

    def skip(self, size: int) -> None:
        for start in range(0, size, _CHUNK_BYTES):
            self.unread_bytes -= len(self._read(min(_CHUNK_BYTES, size - start)))
