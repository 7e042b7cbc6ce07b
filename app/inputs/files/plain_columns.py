"""Arrow columns without dictionaries, runs or views. Measure a column before it is written out."""

from typing import Any

import numpy as np
import pyarrow as pa

_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def written_out(column: Any) -> Any:
    """Every block comes with a copy of the whole dictionary, which must not be kept.

    Runs and views go too, since Arrow cannot pick rows from them.
    """
    if isinstance(column, pa.RunEndEncodedArray):
        column = as_dictionary(column)
    if isinstance(column, pa.DictionaryArray):
        return written_out(column.dictionary).take(column.indices)
    if isinstance(column, pa.ListViewArray | pa.LargeListViewArray):
        offsets = np.append(0, np.cumsum(column.value_lengths().fill_null(0)))
        column = pa.LargeListArray.from_arrays(offsets, column.flatten(), mask=column.is_null())
    # An inner dictionary must lose its views before its rows can be picked.
    for plain in _plain(column.type, keeps_dictionaries=True), _plain(column.type):
        column = column if plain == column.type else column.cast(plain)
    return column


def as_dictionary(runs: Any) -> Any:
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
