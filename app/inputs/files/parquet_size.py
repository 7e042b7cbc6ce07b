"""Measures what the columns of a Parquet file expand to, before they are read.

Compression is only one way to shrink a column. A run stands for many values, and a dictionary or a shared
prefix lets a few bytes stand for a long text.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Limit, Refusal, quote
from app.inputs.files import cells, parquet_pages

BLOCK_VALUES = 1 << 20
_WIDTHS = {"DOUBLE": 8, "INT64": 8, "INT96": 12}
_IN_FULL = {None, parquet_pages.PLAIN, parquet_pages.DELTA_LENGTH_BYTE_ARRAY}
_AS_DICTIONARY = {None, parquet_pages.PLAIN, parquet_pages.PLAIN_DICTIONARY, parquet_pages.RLE_DICTIONARY}


@dataclass(slots=True)
class _Texts:
    """One row group's part of a column whose texts may be longer than its pages."""

    group: int
    leaf: int
    rows: int
    values: int
    longest: int
    """No text is longer than the largest page."""
    counted: int
    """The bytes that were counted for it without reading it."""
    as_dictionary: bool
    """Whether Arrow can read it without writing the texts out."""


def expanded_size(
    data: memoryview, metadata: Any, leaves: Sequence[int], open_file: Callable[..., Any], limit: Limit
) -> int:
    """Returns the size in bytes, and refuses as soon as the limit is passed."""
    total, unknown = 0, []
    columns = {leaf: metadata.schema.column(leaf) for leaf in leaves}
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        for leaf, column in columns.items():
            width = _width(column)
            size = values = entries = longest = 0
            encodings = set()
            for page in parquet_pages.pages(data, group.column(leaf)):
                size, longest = size + page.size, max(longest, page.size)
                values += 0 if page.encoding is None else page.values
                entries += page.values if page.encoding is None else 0
                encodings.add(page.encoding)
                limit.check(total + size)
            size = max(size, max(values, entries) * width)
            limit.check(total := total + size)
            if column.physical_type == "BYTE_ARRAY" and not encodings <= _IN_FULL:
                is_plain = encodings <= _AS_DICTIONARY and column.logical_type.type in ("NONE", "STRING")
                unknown.append(_Texts(number, leaf, group.num_rows, values, longest, size, is_plain))

    # Small files end here, where even the worst case is small.
    if total + sum(texts.values * texts.longest for texts in unknown) <= min(limit.value, 32 << 20):
        return total
    dictionaries = sorted({texts.leaf for texts in unknown if texts.as_dictionary})
    reader = cache(lambda shrunk: open_file(read_dictionary=dictionaries if shrunk else None).reader)
    for texts in unknown:
        size = 0
        for some in _sizes(reader(texts.as_dictionary), texts, columns[texts.leaf], limit):
            size += some
            limit.check(total + size - texts.counted)
        total += max(size - texts.counted, 0)
    return total


def _width(column: Any) -> int:
    """Returns the fewest bytes that a value takes once read. Each further level of lists adds an offset."""
    own = column.length if column.physical_type == "FIXED_LEN_BYTE_ARRAY" else 0
    return max(own, _WIDTHS.get(column.physical_type, 4)) + 4 * max(int(column.max_repetition_level) - 1, 0)


def _sizes(reader: Any, texts: _Texts, column: Any, limit: Limit) -> Iterator[int]:
    """Yields the size of the texts in bytes, block by block."""
    rows = BLOCK_VALUES * texts.rows // max(texts.values, 1)
    if not texts.as_dictionary and texts.values * texts.longest > limit.value:
        # These texts are written out as they are read, so take few enough rows for the worst case.
        in_a_row = texts.longest * (texts.values - texts.rows + 1 if column.max_repetition_level else 1)
        if in_a_row > limit.value:
            raise Refusal(
                "too_large",
                f"The lists in the column {quote(column.path)} are encoded so that one row could expand to "
                f"more than {limit.value:,} bytes. Save them with plain encoding, or in smaller row groups.",
            )
        rows = min(rows, limit.value // 4 // in_a_row)
    for part in reader.iter_batches(max(rows, 1), [texts.group], [texts.leaf], use_threads=False):
        yield _text_bytes(part.column(0))


def _text_bytes(column: Any) -> int:
    """Returns the bytes of text in a column that was read with a single leaf."""
    if isinstance(column, pa.ExtensionArray):
        return _text_bytes(column.storage)
    if pa.types.is_nested(column.type):
        return _text_bytes(column.field(0) if pa.types.is_struct(column.type) else column.values)
    if not cells.is_text(column):
        return 0
    if pa.types.is_dictionary(column.type):
        lengths = pc.binary_length(column.dictionary).take(column.indices)
    else:
        lengths = pc.binary_length(column.cast(pa.large_binary()))
    return int(pc.sum(lengths, min_count=0).as_py())
