"""A block's output columns to one matrix."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from app.conformal.batch import Array
from app.errors import Fault, invalid
from app.inputs import per_class
from app.inputs.classes import Classes
from app.inputs.files import cells, nested
from app.inputs.layout import Layout
from app.inputs.rows import PerClass
from app.inputs.validation import each


def side_by_side(columns: Sequence[Any], fields: Sequence[str], names: Sequence[str]) -> Array:
    """One column of numbers for each column of the matrix."""
    rows = len(columns[0])

    def read(index: int, column: Any) -> Array:
        def locate(place: int, message: str) -> Fault:
            return Fault(
                (place % rows, fields[index + place // rows]), message, column=names[index + place // rows]
            )

        return cells.numbers(column, locate)

    # A thousand short columns cost far less as one long one.
    if len({column.type for column in columns}) == 1 and not pa.types.is_dictionary(columns[0].type):
        return read(0, pa.concat_arrays(columns)).reshape(-1, rows).T
    return np.stack([read(index, column) for index, column in enumerate(columns)], axis=1)


def _holds_names(column: Any) -> bool:
    if cells.is_text(column):
        return ":" in str(column[0].as_py() or "")
    return pa.types.is_map(column.type) or (
        cells.is_list(column) and pa.types.is_struct(column.type.value_type)
    )


def _named(column: Any, field: str) -> list[Any]:
    def convert(value: Any) -> Any:
        output = msgspec.convert(value, PerClass)
        if not np.isfinite(per_class.numbers_of(output)).all():
            raise ValueError("must be finite numbers")
        return output

    return each(convert, nested.values(column, field), field)


def class_names(column: Any, field: str) -> list[Any] | None:
    """The classes that a column's first row names."""
    if pa.types.is_struct(column.type):
        return [child.name for child in column.type]

    def names(first: Any) -> list[Any] | None:
        return per_class.names_of(_named(first, field)[0]) if _holds_names(first) else None

    return nested.in_steps(names, column[:1], field)[0]


def from_one_column(column: Any, layout: Layout, classes: Classes) -> Array:
    if cells.is_text(column) or _holds_names(column):
        convert = partial(_from_one_column, layout=layout, classes=classes)
        return np.concatenate(nested.in_steps(convert, column, layout.score.reads[0]))
    return _from_one_column(column, layout, classes)


def _from_one_column(column: Any, layout: Layout, classes: Classes) -> Array:
    (field,) = layout.score.reads
    if _holds_names(column):
        return per_class.arrange(_named(column, field), classes, layout.score)
    try:
        if pa.types.is_struct(column.type):
            order, children = classes.order([child.name for child in column.type]), column.flatten()
            return side_by_side([children[i] for i in order], [field] * len(order), classes.texts)
        classes.check_declared()
    except ValueError as error:
        raise invalid([Fault((0, field), str(error))]) from None
    if cells.is_text(column):
        lists = cells.bracketed(column, field)
    else:
        lists = column if cells.is_list(column) and getattr(column.type, "list_size", 0) != 1 else None
    if lists is not None:
        return cells.matrix(lists, field, len(classes))
    if len(classes) != 2 or not layout.score.sums_to_one:
        message = f"has one number a row for {len(classes)} classes; send one row an item, one number a class"
        raise invalid([Fault((0, field), message)])
    return np.stack(per_class.both(cells.numbers(column, cells.in_column(field)).astype(np.float64)), axis=1)
