"""The outcomes of a request, from JSON or from a file."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from app.conformal.batch import Array, Texts
from app.errors import Fault, Refusal, invalid
from app.inputs import documents, json_rows, sizes, validation
from app.inputs.files import cells, nested, rows
from app.inputs.files.columns import Columns
from app.inputs.files.table import Bounds, file_fault
from app.inputs.layout import Layout
from app.inputs.sent import Rows, Upload
from app.outcomes.schemas import Outcome

NOUN = "outcomes"
_FIELDS = ("prediction_id", "item_id", "label")
_OUTCOMES = msgspec.json.Decoder(list[Outcome])


@dataclass
class Arrivals:
    prediction_ids: Texts
    item_ids: Texts
    _labels: Callable[[Array, Layout], Array]
    _label_sizes: Array
    placing: Callable[[], AbstractContextManager[None]] = nullcontext

    def labels(self, some: Array, layout: Layout) -> Array:
        """These rows' labels. What they mean depends on the model that made each prediction."""
        # Many predictions may share a row, whose label is read once.
        distinct, places = np.unique(some, return_inverse=True)
        parts = []
        for step in sizes.steps(self._label_sizes[distinct]):
            try:
                parts.append(self._labels(distinct[step], layout))
            except Refusal as refusal:
                raise invalid(
                    Fault((NOUN, int(distinct[step][int(f.loc[0])]), "label"), f.message)
                    for f in refusal.faults
                ) from None
        return np.concatenate(parts)[places]


def read_outcomes(sent: Rows, numeric: bool, bounds: Bounds) -> Arrivals:
    if isinstance(sent, Upload):
        return _from_file(sent, numeric, bounds)
    prediction_ids: Texts = []
    item_ids: Texts = []
    labels: list[Any] = []
    for first_row, text in json_rows.in_steps(json_rows.split(sent, NOUN, bounds.rows)):
        with validation.rows_of(NOUN, first_row):
            found = documents.decode(_OUTCOMES, text)
        prediction_ids += [outcome.prediction_id for outcome in found]
        item_ids += [None if outcome.item_id is None else str(outcome.item_id) for outcome in found]
        # A list of classes waits as JSON text, which takes a fraction of the room.
        labels += [msgspec.json.encode(o.label) if type(o.label) is list else o.label for o in found]

    def read(some: Array, layout: Layout) -> Array:
        chosen = map(labels.__getitem__, some.tolist())
        return validation.read_labels(
            [msgspec.json.decode(v) if type(v) is bytes else v for v in chosen], layout
        )

    label_sizes = np.array([len(label) if type(label) is bytes else nested.VALUE_BYTES for label in labels])
    return Arrivals(prediction_ids, item_ids, read, label_sizes)


def _from_file(upload: Upload, numeric: bool, bounds: Bounds) -> Arrivals:
    table = upload.file.open(bounds, upload.options.hints(_FIELDS))
    columns = Columns(table, upload.options.columns, _FIELDS)
    fields = {field: column for field in _FIELDS[:2] if (column := columns.find(field)) is not None}
    if not fields:
        raise columns.missing("prediction_id", " or the item_id")
    fields["label"] = label = columns.require("label")
    count, parts = table.read(sorted(set(fields.values())), [label] if numeric else [])
    if not count:
        raise file_fault("has no rows; send at least one outcome")
    ids: dict[str, Texts] = {"prediction_id": [], "item_id": []}
    labels: list[Any] = []
    placing = partial(rows.placed, table, NOUN, fields)
    with placing():
        for part in parts:
            labels.append(part[label])
            for field, found in ids.items():
                with validation.rows_of(NOUN, len(found)):
                    texts = cells.texts(part[fields[field]], field) if field in fields else None
                found += texts or [None] * len(part[label])
    column = pa.concat_arrays(labels)
    return Arrivals(
        ids["prediction_id"],
        ids["item_id"],
        lambda some, layout: rows.read_labels(column.take(some), layout),
        nested.sizes_of(column),
        placing,
    )
