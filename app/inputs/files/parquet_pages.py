"""Reads the headers of a Parquet column's pages.

A reader expands each page to the size in its header, whatever the file's footer states. PyArrow does not
show these headers, so they are read here. They are structs in Thrift's compact protocol.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

# The numbers that parquet.thrift gives to fields, kinds of page and encodings.
_KIND, _EXPANDED_SIZE, _STORED_SIZE, _VALUES = 1, 2, 3, 1
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_DETAILS = {_DATA: 5, _DICTIONARY: 7, _DATA_V2: 8}
_ENCODING = {_DATA: 2, _DATA_V2: 4}
PLAIN, PLAIN_DICTIONARY, DELTA_LENGTH_BYTE_ARRAY, RLE_DICTIONARY = 0, 2, 6, 8
# Thrift's types.
_TRUE, _FALSE, _I16, _I32, _I64, _BINARY, _STRUCT = 1, 2, 4, 5, 6, 8, 12


class Page(NamedTuple):
    size: int
    """The page's size in bytes, with its header, once it is decompressed."""
    values: int
    encoding: int | None
    """The encoding is None for a page that holds no rows, such as the dictionary."""


def pages(data: memoryview, chunk: Any) -> Iterator[Page]:
    """Yields the pages that a reader would open. Damage raises ValueError, LookupError or RecursionError."""
    at, left = chunk.data_page_offset, chunk.num_values
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < at:
        at = chunk.dictionary_page_offset
    while left > 0:
        header, end = _struct(data, at)
        kind, stored = header[_KIND], header[_STORED_SIZE]
        details = header[_DETAILS[kind]] if kind in _DETAILS else {_VALUES: 0}
        if min(at, stored, details[_VALUES]) < 0:
            raise ValueError("a negative size")
        encoding = details[_ENCODING[kind]] if kind in _ENCODING else None
        yield Page(end - at + max(stored, header[_EXPANDED_SIZE]), details[_VALUES], encoding)
        left -= 0 if encoding is None else details[_VALUES]
        at = end + stored


def _struct(data: memoryview, at: int) -> tuple[dict[int, Any], int]:
    """Returns a struct's 32-bit integers and inner structs by field number, and the offset after it."""
    fields: dict[int, Any] = {}
    number = 0
    while mark := data[at]:
        step, kind = divmod(mark, 16)
        number, at = (number + step, at + 1) if step else _signed(data, at + 1)
        if kind == _STRUCT:
            fields[number], at = _struct(data, at)
        elif kind == _I32:
            fields[number], at = _signed(data, at)
        elif kind in (_I16, _I64, _BINARY):
            length, at = _unsigned(data, at)
            at += length if kind == _BINARY else 0
        elif kind not in (_TRUE, _FALSE):
            raise ValueError("a page header that cannot be read")
    return fields, at + 1


def _unsigned(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise ValueError("a number that is too long")


def _signed(data: memoryview, at: int) -> tuple[int, int]:
    value, at = _unsigned(data, at)
    return (value >> 1) ^ -(value & 1), at
