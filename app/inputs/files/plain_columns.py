"""Writes Arrow columns out as plain values, and measures beforehand how much memory that will take.

Dictionaries, runs and views let a few bytes stand for many values, and a column of nulls has no bytes at all.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.conformal.batch import Array
from app.inputs.files import cells

LEAST_BYTES = 4.0
_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}

Sizes = float | Array
"""The bytes of each value, or one number for all. They are floats, which cannot overflow."""


class Unmeasurable(Exception):
    """The column holds a union, or holds runs or views of lists inside another type."""


def written_out(column: Any) -> Any:
    """Returns the column without dictionaries, runs or views. Measure it first.

    Every block would keep a copy of the whole dictionary, and Arrow cannot pick rows from runs or views.
    """
    if isinstance(column, pa.RunEndEncodedArray):
        column = _as_dictionary(column)
    if isinstance(column, pa.DictionaryArray):
        return written_out(column.dictionary).take(column.indices)
    if isinstance(column, pa.ListViewArray | pa.LargeListViewArray):
        offsets = np.append(0, np.cumsum(column.value_lengths().fill_null(0)))
        column = pa.LargeListArray.from_arrays(offsets, column.flatten(), mask=column.is_null())
    # An inner dictionary must lose its views before its rows can be picked.
    for plain in _plain(column.type, keeps_dictionaries=True), _plain(column.type):
        column = column if plain == column.type else column.cast(plain)
    return column


def _as_dictionary(runs: Any) -> Any:
    rows = np.arange(runs.offset, runs.offset + len(runs))
    return pa.DictionaryArray.from_arrays(np.searchsorted(runs.run_ends, rows, "right"), runs.values)


def _plain(kind: Any, keeps_dictionaries: bool = False) -> Any:
    def inner(field: Any) -> Any:
        return field.with_type(_plain(field.type, keeps_dictionaries))

    if pa.types.is_dictionary(kind):
        values = _plain(kind.value_type)
        return pa.dictionary(kind.index_type, values, kind.ordered) if keeps_dictionaries else values
    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), getattr(kind, "list_size", -1))
    return _VIEWS.get(kind.id, kind)


def written_size(column: Any) -> int:
    """Returns the bytes that a column takes once written out. It must be valid, and within the row limit."""
    if isinstance(column, pa.RunEndEncodedArray):
        column = _as_dictionary(column)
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
    if kind.id in _VIEWS:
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
    if values.type.id in _VIEWS or values.type.num_fields or pa.types.is_dictionary(values.type):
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
    """Adds the size of inner values that no row points at, since they are written out too."""
    return sizes + max(held - _total(sizes, count), 0.0) / count
