"""Measures what the messages of an Arrow IPC file or stream expand to, before PyArrow reads them.

A reader expands each buffer to the size that stands before it. PyArrow does not show where the buffers are,
so the messages are read here. They are FlatBuffers. Damage raises ValueError, struct.error or RecursionError.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from app.errors import Limit
from app.inputs.files.table import FileLimits

MESSAGES = Limit(100_000, "record batches and dictionaries in its Arrow file")
SCHEMA_BYTES = Limit(32 << 20, "bytes in the schema and the notes of its Arrow file")
# Arrow checks a dictionary again for each batch, and copies it for each addition.
DICTIONARY_WORK = Limit(1 << 30, "bytes of dictionaries in its Arrow file, counted again for every batch")
OBJECT_BYTES = 128
"""Each field, note, array and buffer becomes an object, and counts as this much beside its data."""
# The numbers that Message.fbs, Schema.fbs and File.fbs give to fields and kinds.
_KIND, _HEADER, _MESSAGE_NOTES = 1, 2, 4
_SCHEMA, _DICTIONARY, _RECORD_BATCH = 1, 2, 3
_ROWS, _ARRAYS, _BUFFERS, _COMPRESSION, _VIEW_BUFFERS = 0, 1, 2, 3, 4
_DICTIONARY_DATA, _IS_ADDITION = 1, 2
_FIELDS, _SCHEMA_NOTES = 1, 2
_NAME, _TYPE_KIND, _TYPE, _CHILDREN, _FIELD_NOTES = 0, 2, 3, 5, 6
_TIMESTAMP, _TIME_ZONE = 10, 1
_FOOTER_SCHEMA, _FOOTER_DICTIONARIES, _FOOTER_BATCHES, _FOOTER_NOTES = 1, 2, 3, 4
_OLD_COMPRESSION = b"ARROW:experimental_compression"


class _Flat(NamedTuple):
    """A table in a FlatBuffer."""

    data: memoryview
    at: int

    @classmethod
    def root(cls, data: memoryview) -> "_Flat":
        return cls(data, struct.unpack_from("<I", data)[0])

    def _read(self, code: str, at: int) -> int:
        return int(struct.unpack_from(code, self.data, at)[0])

    def place(self, field: int) -> int:
        """Returns the field's offset in the data, or 0 if the field is absent."""
        index, entry = self.at - self._read("<i", self.at), 4 + 2 * field
        offset = self._read("<H", index + entry) if entry < self._read("<H", index) else 0
        return offset and self.at + offset

    def number(self, field: int, code: str) -> int:
        return (at := self.place(field)) and self._read(code, at)

    def table(self, field: int) -> "_Flat":
        if not (at := self.place(field)):
            raise ValueError("a message lacks a part")
        return _Flat(self.data, at + self._read("<I", at))

    def vector(self, field: int, width: int = 1) -> range:
        """Returns the offsets of the entries of a field that is a vector."""
        if not self.place(field):
            return range(0)
        at = self.table(field).at
        return range(at + 4, at + 4 + width * self._read("<I", at), width)

    def tables(self, field: int) -> Iterator["_Flat"]:
        return (_Flat(self.data, at + self._read("<I", at)) for at in self.vector(field, 4))

    def structs(self, field: int, code: str) -> Iterator[Any]:
        entries = self.vector(field, struct.calcsize(code))
        return struct.iter_unpack(code, self.data[entries.start : entries.stop])


def is_file(data: memoryview) -> bool:
    """Tells Arrow's file format from its stream format."""
    return bytes(data[:6]) == b"ARROW1"


class Measure:
    def __init__(self, limits: FileLimits) -> None:
        self._limits = limits
        self._schema_bytes = self._bytes = self._rows = 0

    def check(self, data: memoryview) -> None:
        """Refuses as soon as a limit is passed."""
        dictionaries = work = 0
        for count, message in enumerate(self._in_file(data) if is_file(data) else _in_stream(data)):
            MESSAGES.check(count)
            root = _Flat.root(memoryview(message.metadata))
            self._add_notes(root, _MESSAGE_NOTES)
            kind, header, before = root.number(_KIND, "<B"), root.table(_HEADER), self._bytes
            if kind == _SCHEMA:
                self._add_schema(header)
            elif kind == _DICTIONARY:
                self._add_batch(header.table(_DICTIONARY_DATA), message)
                if header.number(_IS_ADDITION, "<B"):
                    dictionaries += self._bytes - before
                    work += dictionaries
                else:
                    dictionaries = max(dictionaries, self._bytes - before)
            elif kind == _RECORD_BATCH:
                self._rows += max(header.number(_ROWS, "<q"), 0)
                self._limits.rows.check(self._rows)
                self._add_batch(header, message)
                work += dictionaries
            DICTIONARY_WORK.check(work)

    def _in_file(self, data: memoryview) -> Iterator[Any]:
        """Yields the messages as a reader finds them: by the footer, which may list one many times."""
        if bytes(data[-6:]) != b"ARROW1":
            raise ValueError("it has no footer")
        footer = _Flat.root(data[-10 - int.from_bytes(data[-10:-6], "little") : -10])
        self._add_schema(footer.table(_FOOTER_SCHEMA))
        self._add_notes(footer, _FOOTER_NOTES)
        for field in _FOOTER_DICTIONARIES, _FOOTER_BATCHES:
            for start, head, body in footer.structs(field, "<QI4xQ"):
                yield pa.ipc.read_message(pa.BufferReader(data[start : start + head + body]))

    def _add_texts(self, *texts: range) -> None:
        """Counts texts at every use, since many entries may point at one text and each gets a copy."""
        self._schema_bytes += OBJECT_BYTES + sum(map(len, texts))
        SCHEMA_BYTES.check(self._schema_bytes)

    def _add_notes(self, owner: _Flat, field: int) -> None:
        for note in owner.tables(field):
            self._add_texts(note.vector(0), note.vector(1))

    def _add_schema(self, schema: _Flat) -> None:
        self._limits.columns.check(len(schema.vector(_FIELDS, 4)))
        self._add_notes(schema, _SCHEMA_NOTES)
        for field in schema.tables(_FIELDS):
            self._add_field(field)

    def _add_field(self, field: _Flat) -> None:
        has_zone = field.number(_TYPE_KIND, "<B") == _TIMESTAMP
        name = field.vector(_NAME)
        str(field.data[name.start : name.stop], "utf-8")  # PyArrow would fail later, when it shows the name.
        self._add_texts(name, field.table(_TYPE).vector(_TIME_ZONE) if has_zone else range(0))
        self._add_notes(field, _FIELD_NOTES)
        for child in field.tables(_CHILDREN):
            self._add_field(child)

    def _add(self, size: int) -> None:
        self._bytes += OBJECT_BYTES + max(size, 0)
        self._limits.expanded_bytes.check(self._bytes)

    def _add_batch(self, batch: _Flat, message: Any) -> None:
        for length, _ in batch.structs(_ARRAYS, "<qq"):
            self._add(length // 8)  # An array without buffers may yet be given a bit for each value.
        # Older releases of Arrow reserve room for these before they look for them.
        if sum(count for (count,) in batch.structs(_VIEW_BUFFERS, "<Q")) > len(batch.vector(_BUFFERS, 16)):
            raise ValueError("a column states more buffers than its message has")
        body = memoryview(message.body or b"")
        is_compressed = batch.place(_COMPRESSION) or _OLD_COMPRESSION in bytes(batch.data)
        for start, size in batch.structs(_BUFFERS, "<QQ"):
            if start + size > len(body):
                raise ValueError("a buffer lies outside its message")
            self._add(max(size, struct.unpack_from("<q", body, start)[0]) if is_compressed and size else size)


def _in_stream(data: memoryview) -> Iterator[Any]:
    source = pa.BufferReader(data)
    yield from pa.ipc.MessageReader.open_stream(source)
    if source.tell() < len(data):
        raise ValueError("more data follows the end of the stream; save all rows as one stream")
