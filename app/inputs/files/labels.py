"""Reads a file's labels, for examples and for outcomes. A fault's place is (row, "label")."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from app.conformal.batch import Array
from app.errors import MAX_FAULTS, Fault, Refusal, invalid, quote
from app.inputs import offers, validation
from app.inputs.classes import Classes
from app.inputs.files import cells, nested
from app.inputs.files.table import Block, Table
from app.inputs.layout import Layout
from app.inputs.spelling import meaning, text_of

_FLAGS = {"0": False, "1": True, "false": False, "true": True}


def read_labels(column: Any, layout: Layout, is_untyped: bool, any_case: bool = False) -> Array:
    """Returns shape (rows,), or (rows, classes) for multilabel. `any_case` ignores case and spacing."""
    if layout.classes is None:
        return cells.numbers(column, cells.in_column("label")).astype(np.float64)
    if layout.score.several_labels:
        return np.concatenate(nested.in_steps(partial(_read_multilabel, layout=layout), column, "label"))
    if getattr(column.type, "list_size", 1) > 1:
        raise invalid([Fault((0, "label"), "must be one class a row; for one-hot labels, send their argmax")])
    classes = layout.classes
    found, places = cells.distinct(column, "label")
    by_meaning = is_untyped or not cells.is_text(column)
    position = partial(_position, classes=classes, by_meaning=by_meaning, any_case=any_case)
    positions = np.array([-1 if (at := position(value)) is None else at for value in found], np.int32)
    faults: dict[int, str] = {}
    for index in dict.fromkeys(places[positions.take(places) < 0].tolist()):  # In the order of their rows.
        value = found[index].strip() if classes.room and isinstance(found[index], str) else found[index]
        try:
            positions[index] = classes.place_new(value, by_meaning)
        except ValueError as error:
            faults[index] = str(error)
            if len(faults) == MAX_FAULTS:
                break
    labels: Array = positions.take(places)
    validation.refuse_rows(labels < 0, "label", lambda row: faults[places[row]])
    return labels


def read_answers(column: Any, layout: Layout, is_json: bool, is_untyped: bool) -> Array:
    """Reads the labels for `candidates`. An untyped cell is a list if it reads as one, and else a string."""

    def read(some: Any) -> Array:
        if is_json or not cells.is_text(some):
            return validation.read_labels(nested.values(some, "label"), layout)
        texts = cells.scalars(some, cells.in_column("label"), cells.MAX_CELL_BYTES).to_pylist()
        return validation.read_labels([*map(_list_or_text, texts)] if is_untyped else texts, layout)

    return np.concatenate(nested.in_steps(read, column, "label"))


def _list_or_text(text: str | None) -> Any:
    with suppress(ValueError):
        if text and text.startswith("[") and isinstance(listed := nested.from_text(text), list):
            return offers.ListOrText([a if type(a) in (str, int) else text for a in listed], text)
    return text or None


def _position(value: Any, classes: Classes, by_meaning: bool, any_case: bool) -> int | None:
    position = classes.find(value, by_meaning)
    if position is None and isinstance(value, str):
        # A space beside a label is a slip of typing, unless a class has it too.
        position = classes.find_in_header(value) if any_case else classes.find(value.strip(), by_meaning)
    return position


def _read_multilabel(column: Any, layout: Layout) -> Array:
    if isinstance(column, pa.FixedSizeListArray) and not cells.is_text(column.values):
        flags = cells.matrix(
            column.cast(pa.list_(pa.float64(), column.type.list_size)), "label", layout.width
        )
        validation.refuse_rows(
            (flags * (1 - flags) != 0).sum(axis=1) > 0, "label", lambda _: "must be 0 or 1 a class"
        )
        return np.pad(flags.astype(bool), [(0, 0), (0, layout.classes.room if layout.classes else 0)])
    return validation.read_labels(nested.values(column, "label"), layout)


def from_flags(table: Table, by_class: Mapping[str, int], block: Block) -> Any:
    """Turns each class's column of 0 and 1 into one column that lists each row's true classes."""
    flags = np.stack([_flags(table.names[i], block[i]) for i in by_class.values()], axis=1)
    offsets = np.append(0, flags.sum(axis=1).cumsum())
    return pa.LargeListArray.from_arrays(
        offsets, pa.array([*by_class], pa.large_string()).take(flags.nonzero()[1])
    )


def _flags(header: str, column: Any) -> Array:
    found, places = cells.distinct(column, "label", header)
    flags = [_FLAGS.get(meaning(text_of(value).strip())) for value in found]
    bad = np.array([flag is None for flag in flags])[places]
    locate = cells.in_column("label", header)
    cells.refuse(bad, locate, lambda row: f"{quote(found[places[row]])} is neither 0 nor 1")
    return np.array(flags, bool).take(places)


def holds_flags(column: Any) -> bool:
    try:
        _flags("", column)
    except Refusal:
        return False
    return True


def texts_in(column: Any) -> set[str]:
    """Returns the distinct labels in a column of single classes."""
    return {text_of(value).strip() for value in cells.distinct(column, "label")[0]}
