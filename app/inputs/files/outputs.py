"""Turns a block's output columns, in the many shapes that tools give them, into one matrix."""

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
from app.inputs.files import cells, names, nested
from app.inputs.rows import PerClass
from app.inputs.validation import each

_ROLES = dict.fromkeys(names.ENTRY_CLASS, "label") | dict.fromkeys(names.ENTRY_NUMBER, "score")


def side_by_side(columns: Sequence[Any], fields: Sequence[str], headers: Sequence[str]) -> Array:
    """Gives shape (rows, columns) from Arrow columns of numbers."""
    rows = len(columns[0])

    def read(index: int, column: Any) -> Array:
        def locate(place: int, message: str) -> Fault:
            which = index + place // rows
            return Fault((place % rows, fields[which]), message, column=headers[which])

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
        output = msgspec.convert(_unwrapped(value, width), PerClass)
        if not np.isfinite(per_class.numbers_of(output)).all():
            raise ValueError("must be finite numbers")
        return output

    return each(convert, nested.values(column, field), field)


def class_names(column: Any, field: str) -> list[Any] | None:
    """Returns the classes that a column's first row names, or None if it names none."""
    if not _has_a_shape(column):
        return [child.name for child in column.type] if pa.types.is_struct(column.type) else None
    (first,) = nested.in_steps(lambda some: _shaped(some, field, 0)[0], column[:1], field)
    return per_class.names_of(first)


def first_width(column: Any, field: str) -> int:
    """Returns how many numbers the first cell holds by position, or 0 if it names its classes."""
    if _has_a_shape(column) or pa.types.is_struct(column.type):
        return 0
    first = column[:1]
    if cells.is_text(first) and (lists := cells.bracketed(first, field)) is not None:
        first = lists
    return int(pc.list_value_length(first)[0].as_py() or 0) if cells.is_list(first) else 1


def first_list(column: Any) -> list[Any]:
    """Returns the first cell if it is a flat list, and otherwise an empty list."""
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
    """Whether the column holds Spark's dense vectors, which need not be read one by one."""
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


def _unwrapped(value: Any, width: int) -> Any:
    """Turns one row's outputs into a form of JSON requests, if it can. `width` is the class count, or 0."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list | int | float):
        value = value[0]  # A batch of one row, or a row of one number.
    if isinstance(value, dict):
        return _vector(value, width) if isinstance(value.get("values"), list) else _parallel_lists(value)
    first = value[0] if isinstance(value, list) and value else None
    if isinstance(first, dict) and first.keys() != {"label", "score"}:
        return [_entry(entry) for entry in value]
    return value


def _paired(classes: Any, numbers: Any) -> list[dict[str, Any]]:
    if not (isinstance(classes, list) and isinstance(numbers, list) and len(classes) == len(numbers)):
        raise ValueError("must be a list with one number for each of the classes that its row lists")
    return [{"label": name, "score": number} for name, number in zip(classes, numbers, strict=True)]


def _vector(value: dict[str, Any], width: int) -> Any:
    """Reads a Spark vector: type 1 is dense, and type 0 gives only the entries that are not zero."""
    if value.get("type") != 0:
        return value["values"]
    indices, numbers = value.get("indices"), value["values"]
    if not width:
        return numbers
    is_listed = value.get("size") == width and isinstance(indices, list) and len(indices) == len(numbers)
    if not (is_listed and all(type(index) is int and 0 <= index < width for index in indices or ())):
        raise ValueError(f"is a sparse vector whose size and indices do not fit {width} classes")
    by_index = dict(zip(indices or (), numbers, strict=True))
    return [by_index.get(index, 0.0) for index in range(width)]


def _parallel_lists(value: dict[str, Any]) -> Any:
    """Pairs up lists such as a zero-shot pipeline's {"labels": [...], "scores": [...]}."""
    lists = [key for key, part in value.items() if isinstance(part, list)]
    classes = [key for key in lists if key.lower() in names.SURELY_ROW_CLASSES]
    numbers = [key for key in lists if key in names.ROW_NUMBERS]
    return _paired(value[classes[0]], value[numbers[0]]) if len(classes) == len(numbers) == 1 else value


def _entry(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    renamed = {_ROLES.get(key, key): part for key, part in entry.items()}
    return renamed if len(renamed) == len(entry) else entry
