"""Turns arrays, lists, frames and files into the rows of a request.

Rows travel as an .npz where NumPy can hold them exactly, and otherwise as JSON Lines. The service reads both
by the same rules, and does all the checking. The bytes depend on the rows alone, as a retry needs.
"""

import io
import math
import os
import zipfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import starmap
from pathlib import Path
from typing import Any, Self
from uuid import UUID

import numpy as np

from coverset_client.answers import Array, objects
from coverset_client.errors import UnusableInput
from coverset_client.records import plain, to_json

# The fields that may have a column for each class, and how the service expects such columns to start.
_PER_CLASS = {"probabilities": "p_", "logits": "logit_", "scores": "s_", "label": "label_"}
_OF_ANY_ROW = (
    *("probabilities", "logits", "scores", "candidates", "prediction", "scale", "lower", "upper"),
    *("id", "group", "unit", "weight"),
)
EXAMPLES = (*_OF_ANY_ROW, "label")
ITEMS = (*_OF_ANY_ROW, "metadata")
OUTCOMES = ("prediction_id", "item_id", "label")
# NumPy pads every text to the longest, so one long text would swell a whole column.
LONGEST_PADDED_TEXT = 100


@dataclass
class Rows:
    options: dict[str, Any]
    """The request's fields, other than the rows."""
    columns: dict[str, Array] = field(default_factory=dict)
    path: Path | None = None
    """A file that is sent as it is, in place of columns. It counts as one row, since it is not split."""
    are_fields: bool = True
    """Whether each column is a field as the JSON API has it, so that the service need not look for any."""

    @classmethod
    def of(cls, data: Any, given: Mapping[str, Any], fields: Collection[str]) -> Self:
        """Takes a call's table and its keywords, of which those in `fields` are columns."""
        rows = cls(
            {name: value for name, value in given.items() if name not in fields}, are_fields=data is None
        )
        named = {name: given[name] for name in fields if given.get(name) is not None}
        for name in rows.options.keys() & {*EXAMPLES, *ITEMS, *OUTCOMES}:
            raise UnusableInput(f"The rows of this call have no `{name}`. They take {', '.join(fields)}.")
        # Unless it is given classes, a calibration takes them from a matrix's positions.
        has_classes = fields != EXAMPLES or given.get("classes") is not None
        if isinstance(data, str | os.PathLike):
            if named:
                raise UnusableInput(
                    f"A file is sent as it is, so `{next(iter(named))}` must be a column in it."
                )
            return replace(rows, path=Path(data))
        for name, values in ({} if data is None else _table(data)).items():
            rows.columns[_text(name)] = _column(name, values)
        for name, values in named.items():
            rows._add(name, values, has_classes)
        lengths = {name: len(column) for name, column in rows.columns.items()}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"`{name}` has {length:,}" for name, length in [*lengths.items()][-10:])
            raise UnusableInput(f"The columns must have one entry for each row, but {listed}.")
        if not any(lengths.values()):
            raise UnusableInput(f"There are no rows. Pass a frame, or arrays as some of {', '.join(fields)}.")
        return rows

    def _add(self, name: str, values: Any, has_classes: bool) -> None:
        is_table = isinstance(values, Mapping) or hasattr(type(values), "columns")
        if is_table and name == "metadata":
            self.columns[name] = objects(Rows.of(values, {}, ()).as_objects())
        elif not (is_table and name in _PER_CLASS):
            self.columns[name] = _column(name, values)
        elif name == "label" and len(table := _table(values)) == 1:
            self.columns[name] = _column(name, next(iter(table.values())))
        elif _names_classes(values):
            self._add_by_class(name, {_text(label): column for label, column in _table(values).items()})
        elif has_classes:
            # Such a frame goes by position, unless its numbers are the classes in another order.
            self._add_by_class(name, dict(enumerate(_table(values).values())), by_position=True)
        else:
            self.columns[name] = _column(name, values)

    def _add_by_class(self, name: str, by_class: Mapping[Any, Any], by_position: bool = False) -> None:
        headers = {label: f"{_PER_CLASS[name]}{label}" for label in by_class}
        self.columns |= {headers[label]: _column(name, values) for label, values in by_class.items()}
        mapped = list(headers.values()) if by_position else headers
        self.options["columns"] = {**self.options.get("columns", {}), name: mapped}
        self.are_fields = False

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()))) if self.columns else 1

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, columns={name: column[rows] for name, column in self.columns.items()})

    @property
    def width(self) -> int:
        """The number of values in a row, where a list or an object counts as one."""
        return max(1, sum(math.prod(column.shape[1:]) for column in self.columns.values()))

    def suit_json(self) -> bool:
        """Whether the service would read these rows in a JSON body just as it does in a file."""
        return self.are_fields and all(starmap(_suits_json, self.columns.items()))

    def as_objects(self) -> list[dict[str, Any]]:
        values = (column.tolist() for column in self.columns.values())
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*values, strict=True)]

    def as_form(self) -> dict[str, Any]:
        """Gives httpx's arguments for a form with the rows as its file."""
        options = self.options
        if self.path:
            file = self.path.name, self.path.read_bytes()
        elif arrays := _without_objects(self.columns):
            file = "rows.npz", _npz(arrays)
        else:
            rows = self._with_label_flags()
            options, file = rows.options, ("rows.jsonl", "\n".join(map(to_json, rows.as_objects())).encode())
        return form(options, *file)

    def _with_label_flags(self) -> "Rows":
        """In JSON a row of a matrix of 0 and 1 would be read as a list of classes, so it becomes columns."""
        if (matrix := self.columns.get("label")) is None or matrix.ndim == 1:
            return self
        flags = {f"label column {place}": column for place, column in enumerate(matrix.T)}
        others = {name: column for name, column in self.columns.items() if name != "label"}
        mapping = {**self.options.get("columns", {}), "label": list(flags)}
        return Rows(self.options | {"columns": mapping}, others | flags)


def _suits_json(field: str, column: Array) -> bool:
    """A file's reader is more lenient. It takes a whole float as an id, an empty text as none, and a matrix
    of 0 and 1 as labels. It also trims a label's text, and may find a number or a list in it.
    """
    if field in ("id", "unit", "group", "item_id", "prediction_id"):
        names = [name for name in column.tolist() if name is not None]
        return "" not in names and (field == "group" or set(map(type, names)) <= {int, str})
    if field != "label" or column.dtype.kind in "biuf":
        return field != "label" or column.ndim == 1
    texts = (text for label in column.tolist() for text in (label if type(label) is list else [label]))
    return all(type(text) is str and text[:1].isalpha() and text == text.strip() for text in texts)


def form(options: Mapping[str, Any], file_name: str, content: bytes) -> dict[str, Any]:
    data = {
        name: value if name in ("model_version", "description") else to_json(value)
        for name, value in options.items()
        if value is not None
    }
    return {"data": data, "files": {"file": (file_name, content)}}


def _text(name: Any) -> str:
    return name if isinstance(name, str) else to_json(name)


def _names_classes(table: Any) -> bool:
    """A frame that was made from a bare matrix has only the positions that pandas or Polars gave it."""
    if isinstance(table, Mapping):
        return True
    is_unnamed = [*table.columns] == [f"column_{place}" for place in range(len(table.columns))]
    is_counted = type(table.columns).__name__ == "RangeIndex" and [*table.columns] == [*range(table.shape[1])]
    return not (is_unnamed or is_counted)


def _table(data: Any) -> Mapping[Any, Any]:
    if isinstance(data, Mapping):
        return data
    if hasattr(type(data), "collect"):
        raise UnusableInput("A lazy frame has no rows yet. Call its `collect` first.")
    if hasattr(data, "columns"):
        names = list(getattr(data, "column_names", data.columns))
        if len(set(names)) < len(names):
            raise UnusableInput(f"The frame has the column {max(names, key=names.count)!r} more than once.")
        return {name: data[name] for name in names}
    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        return {name: [row.get(name) for row in data] for name in {name: 0 for row in data for name in row}}
    raise UnusableInput(
        "The table must be a frame, a dictionary of columns, a list of dictionaries or a path. "
        "Pass an array under its field's name, as in `probabilities=...`."
    )


def _column(name: str, values: Any) -> Array:
    if isinstance(values, str | bytes | Mapping | set) or not np.iterable(values):
        raise UnusableInput(
            f"`{name}` must have one entry for each row. For a single row, pass a list of one."
        )
    return _array(name, values)


def _array(name: str, values: Any) -> Array:
    if getattr(values, "nlevels", 1) > 1:
        raise UnusableInput(f"`{name}` is an index of several levels. Join them into one text for each row.")
    if hasattr(values, "toarray"):  # A sparse matrix.
        values = values.toarray()
    # NumPy would drop a mask, or turn a missing value into NaN and the integers beside it into floats.
    elif np.ma.isMaskedArray(values) and values.mask.any():
        values = values.tolist()
    elif getattr(values, "hasnans", False):
        values = values.astype(object).where(values.notna(), None)
    elif hasattr(values, "has_nulls") and values.has_nulls():
        values = values.to_list()
    array = np.asarray(values) if hasattr(values, "__array__") else objects(values)
    if array.dtype.kind == "M":
        array = array.astype("datetime64[us]").astype(object)
    if array.dtype.kind in "OT":
        array = _typed(name, array.tolist())
    return array[:, 0] if array.shape[1:] == (1,) else array


def _typed(name: str, values: list[Any]) -> Array:
    """Gives an array of numbers if the values are all numbers, or lists of equally many."""
    kinds = set(map(type, values))
    if all(issubclass(kind, date | UUID) for kind in kinds):
        return objects(map(plain, values))
    is_numbers = len(kinds) == 1 and isinstance(values[0], int | float | np.number | np.bool_)
    # Lists of true classes are no matrix, even if they happen to be equally long.
    is_matrix = name != "label" and kinds <= {list, tuple, np.ndarray} and len(set(map(len, values))) == 1
    if is_numbers or is_matrix:
        try:
            if (array := np.array(values)).dtype.kind in ("biu" if kinds == {int} else "biuf") and array.size:
                return array
        except ValueError:  # The inner lists differ in length. The service will say where.
            pass
    return objects(values)


def _without_objects(columns: Mapping[str, Array]) -> dict[str, Array] | None:
    arrays = dict(columns)
    for name, column in columns.items():
        if column.dtype == object:
            texts = column.tolist()
            if not all(issubclass(kind, str) for kind in set(map(type, texts))):
                return None
            # NumPy would also drop a NUL at the end of a text.
            if max(map(len, texts)) > LONGEST_PADDED_TEXT or "\0" in "".join(texts):
                return None
            arrays[name] = np.array(texts, str)
    return arrays


def _npz(arrays: Mapping[str, Array]) -> bytes:
    """Unlike `numpy.savez`, this takes any names, and records no time."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()
