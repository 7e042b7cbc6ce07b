"""What an Arrow column takes once it is written out.

Dictionaries, runs and views let a few bytes stand for many values, and a column of nulls has no bytes at all.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.conformal.batch import Array
from app.inputs.files import cells
from app.inputs.files.plain_columns import as_dictionary

LEAST_BYTES = 4.0
_TEXT_VIEWS = (pa.string_view(), pa.binary_view())

Sizes = float | Array
"""The bytes of each value, or one number for all. They are floats, which cannot overflow."""


class Unmeasurable(Exception):
    """The column holds a union, or holds runs or views of lists inside another type."""


def written_size(column: Any) -> int:
    """Of a valid column whose length has met the limit on rows."""
    if isinstance(column, pa.RunEndEncodedArray):
        column = as_dictionary(column)
    if isinstance(column, pa.ListViewArray | pa.LargeListViewArray):
        sizes = _of_lists(column, column.offsets.to_numpy(), column.sizes.to_numpy(), _sizes(column.values))
    else:
        sizes = _sizes(column)
    return int(min(_total(sizes, len(column)), 2.0**63))


def _total(sizes: Sizes, count: int) -> float:
    return sizes * count if isinstance(sizes, float) else float(sizes.sum())


def _sizes(column: Any) -> Sizes:
    kind = column.type
    if not len(column):
        return LEAST_BYTES
    if isinstance(column, pa.ExtensionArray):
        return _sizes(column.storage)
    if isinstance(column, pa.DictionaryArray):
        return _of_dictionary(column)
    if isinstance(column, pa.StructArray):
        return sum((_sizes(column.field(i)) for i in range(kind.num_fields)), LEAST_BYTES)
    if isinstance(column, pa.FixedSizeListArray):
        inner, width = _sizes(values := column.values), int(kind.list_size)
        if isinstance(inner, float):
            return _with_unused(max(LEAST_BYTES, inner * width), len(column), _total(inner, len(values)))
        return _of_lists(column, np.arange(len(column)) * width, np.full(len(column), width), inner)
    if isinstance(column, pa.ListArray | pa.LargeListArray):
        offsets = column.offsets.to_numpy()
        return _of_lists(column, offsets[:-1], np.diff(offsets), _sizes(column.values))
    if kind in _TEXT_VIEWS:
        # Each view is four 32-bit words, of which the first is the length.
        lengths = np.frombuffer(column.buffers()[1], np.uint32, 4 * len(column), 16 * column.offset)[::4]
        return np.maximum(lengths, LEAST_BYTES)
    if cells.is_text(column):
        return np.asarray(np.maximum(np.asarray(pc.binary_length(column).fill_null(0)), LEAST_BYTES))
    if kind.num_fields or pa.types.is_union(kind):
        raise Unmeasurable
    return LEAST_BYTES if pa.types.is_null(kind) else max(LEAST_BYTES, float(kind.bit_width / 8))


def _of_dictionary(column: Any) -> Sizes:
    values = column.dictionary
    inner = _sizes(values)
    sizes = inner if isinstance(inner, float) else inner[np.asarray(column.indices.fill_null(0))]
    if values.type in _TEXT_VIEWS or values.type.num_fields or pa.types.is_dictionary(values.type):
        return _with_unused(sizes, len(column), _total(inner, len(values)))
    return sizes


def _of_lists(column: Any, starts: Array, lengths: Array, inner: Sizes) -> Sizes:
    if isinstance(inner, float):
        sizes = inner * lengths
    else:
        before = np.append(0, np.cumsum(inner))
        sizes = before[starts + lengths] - before[starts]
    return _with_unused(np.maximum(sizes, LEAST_BYTES), len(column), _total(inner, len(column.values)))


def _with_unused(sizes: Sizes, count: int, held: float) -> Sizes:
    """Inner values that no row points at are written out too."""
    return sizes + max(held - _total(sizes, count), 0.0) / count
