"""A look at a file before it is read: its columns, its first rows, and what their names already settle."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from app.errors import Refusal
from app.inputs.files import names
from app.inputs.files.columns import Columns
from app.inputs.files.missing import suggest
from app.inputs.files.selection import per_class_columns
from app.inputs.files.table import FileLimits, Table, file_fault
from app.inputs.request_body import Upload

ROWS = 5
COLUMNS = 60


class Preview(NamedTuple):
    names: list[str]
    cells: dict[str, list[Any]]
    """The first values of the first columns."""
    found: dict[str, list[str]]
    """For each field, the columns that would be taken for it by their names."""
    likely_classes: dict[str, str]
    """If no outputs were found: the columns that look like probabilities, each with a guess at its class."""
    trouble: str | None
    """Why no rows can be shown, if none can."""


def preview(upload: Upload, limits: FileLimits, fields: Collection[str]) -> Preview:
    table = upload.file.open(limits, upload.options.hints(fields))
    columns = Columns(table, {}, fields)
    found = {field: [table.names[i] for i in _find(columns, field)] for field in fields}
    likely = None
    if "probabilities" in fields and not (found["probabilities"] or found["logits"]):
        likely = suggest(columns, ["probabilities"], None, "classification").get("probabilities")
    by_column = {column: name for name, column in likely.items()} if isinstance(likely, dict) else {}
    try:
        return Preview(table.names, _first_cells(table), found, by_column, None)
    except Refusal as refusal:
        return Preview(table.names, {}, found, by_column, refusal.detail)


def _find(columns: Columns, field: str) -> list[int]:
    with suppress(Refusal):  # Two columns could be meant, so the user must choose.
        if field in names.FAMILIES and field != "label":
            held = per_class_columns(columns, field, None, is_binary=False)
            return [held] if isinstance(held, int) else list(held.values())
        column = columns.find_or_infer(field)
        return [] if column is None else [column]
    return []


def _first_cells(table: Table) -> dict[str, list[Any]]:
    cells = {}
    if not (first := next(table.read(range(min(len(table.names), COLUMNS)), ())[1], None)):
        raise file_fault("has no rows")
    for i, column in first.items():
        with suppress(pa.ArrowException, ValueError, OverflowError):  # Python cannot hold every Arrow value.
            cells[table.names[i]] = column[:ROWS].to_pylist()
    return cells
