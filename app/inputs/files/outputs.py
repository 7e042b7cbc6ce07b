"""A block's output columns to one matrix."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.conformal.batch import Array
from app.conformal.scores import Score
from app.errors import Fault, Refusal, invalid
from app.inputs import per_class
from app.inputs.classes import Classes
from app.inputs.files import cells, nested, shapes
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


def _has_a_shape(column: Any) -> bool:
    """Whether its cells are more than numbers or flat lists, and so must be read one by one."""
    if cells.is_text(column):
        first = str(column[0].as_py() or "")
        return ":" in first or first.replace(" ", "").startswith("[[")
    if pa.types.is_struct(column.type):
        return any(pa.types.is_nested(child.type) for child in column.type)
    return pa.types.is_map(column.type) or (
        cells.is_list(column) and pa.types.is_nested(column.type.value_type)
    )


def _shaped(column: Any, field: str, width: int) -> list[Any]:
    def convert(value: Any) -> Any:
        output = msgspec.convert(shapes.unwrapped(value, width), PerClass)
        if not np.isfinite(per_class.numbers_of(output)).all():
            raise ValueError("must be finite numbers")
        return output

    return each(convert, nested.values(column, field), field)


def class_names(column: Any, field: str) -> list[Any] | None:
    """The classes that a column's first row names."""
    if not _has_a_shape(column):
        return [child.name for child in column.type] if pa.types.is_struct(column.type) else None
    return nested.in_steps(lambda first: per_class.names_of(_shaped(first, field, 0)[0]), column[:1], field)[
        0
    ]


def first_width(column: Any, field: str) -> int:
    """How many numbers the first cell holds by position: 0 if it names its classes."""
    if _has_a_shape(column) or pa.types.is_struct(column.type):
        return 0
    first = column[:1]
    if cells.is_text(first) and (lists := cells.bracketed(first, field)) is not None:
        first = lists
    return int(pc.list_value_length(first)[0].as_py() or 0) if cells.is_list(first) else 1


def first_list(column: Any) -> list[Any]:
    """The first cell, if it is a flat list; else an empty one."""
    with suppress(Refusal):
        first = nested.in_steps(lambda some: nested.values(some, "")[0], column[:1], "")[0]
        if isinstance(first, list) and not any(isinstance(entry, list | dict) for entry in first):
            return first
    return []


def from_one_column(column: Any, score: Score, classes: Classes, field: str) -> Array:
    """Gives shape (rows, classes). `field` is the one that the column holds."""
    if _is_dense_vectors(column):
        column = column.field("values")
    convert = partial(_from_one_column, score=score, classes=classes, field=field)
    if cells.is_text(column) or _has_a_shape(column):
        return np.concatenate(nested.in_steps(convert, column, field))
    return convert(column)


def _is_dense_vectors(column: Any) -> bool:
    """Spark's usual vectors, which need not be read one by one."""
    if not pa.types.is_struct(column.type) or column.null_count:
        return False
    kinds = {child.name: child.type for child in column.type}
    is_vectors = kinds.get("type") == pa.int8() and pa.types.is_nested(kinds.get("values", pa.null()))
    return bool(is_vectors and column.field("type").unique().to_pylist() == [1])


def _from_one_column(column: Any, score: Score, classes: Classes, field: str) -> Array:
    if _has_a_shape(column):
        return per_class.arrange(_shaped(column, field, len(classes)), classes, score, field)
    try:
        if pa.types.is_struct(column.type):
            order, children = classes.order([child.name for child in column.type]), column.flatten()
            return side_by_side([children[i] for i in order], [field] * len(order), classes.texts)
        classes.check_declared()
    except ValueError as error:
        raise invalid([Fault((0, field), str(error))]) from None
    if cells.is_text(column) and (lists := cells.bracketed(column, field)) is not None:
        column = lists
    if cells.is_list(column) and not cells.holds_lists_of_one(column):
        return cells.matrix(column, field, len(classes))
    if len(classes) != 2 or not score.sums_to_one:
        message = f"has one number a row for {len(classes)} classes; send one row an item, one number a class"
        raise invalid([Fault((0, field), message)])
    return from_lone_column(column, field)


def from_lone_column(column: Any, field: str, header: str | None = None) -> Array:
    """Gives shape (rows, 2) from the second class's numbers."""
    numbers = cells.numbers(column, cells.in_column(field, header)).astype(np.float64)
    return np.stack(per_class.from_one_number(numbers, field), axis=1)
