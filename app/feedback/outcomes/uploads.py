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
from app.errors import Fault, Refusal
from app.feedback.outcomes.schemas import Outcome, OutcomeFields
from app.inputs import documents, json_rows, sizes, validation
from app.inputs.files import cells, nested
from app.inputs.files.columns import Columns
from app.inputs.files.labels import from_flags, read_answers, read_labels
from app.inputs.files.locations import placed
from app.inputs.files.missing import missing_columns
from app.inputs.files.selection import label_flags
from app.inputs.files.table import FileLimits, file_fault
from app.inputs.layout import Layout
from app.inputs.request_body import RequestBody, Rows, Upload

NOUN = "outcomes"
FIELDS = ("prediction_id", "item_id", "label")
_OUTCOMES = msgspec.json.Decoder(list[Outcome])


@dataclass
class OutcomeRows:
    prediction_ids: Texts
    item_ids: Texts
    _labels: Callable[[Array, Layout], Array]
    _label_sizes: Array
    locate_errors: Callable[[], AbstractContextManager[None]] = nullcontext
    inferred: dict[str, str] | None = None
    """The file's columns that were taken for a field although they have another name."""

    def labels(self, some: Array, layout: Layout) -> Array:
        """Reads some rows' labels under the layout of the model that made their predictions."""
        # Many predictions may share a row, whose label is read once.
        distinct, places = np.unique(some, return_inverse=True)

        def read(rows: Array) -> Array:
            try:
                return self._labels(rows, layout)
            except Refusal as refusal:
                raise refusal.changed(
                    lambda f: Fault((NOUN, int(rows[int(f.loc[0])]), "label"), f.message)
                ) from None

        parts = [read(distinct[step]) for step in sizes.steps(self._label_sizes[distinct])]
        return np.concatenate(parts)[places]


def split(sent: RequestBody) -> tuple[OutcomeFields, Rows]:
    fields, rows = sent.split(NOUN)
    return documents.validate(OutcomeFields, fields), rows


def read_outcomes(sent: Rows, newest: Layout, bounds: FileLimits) -> OutcomeRows:
    """`newest` is the layout of the predictor's newest revision."""
    if isinstance(sent, Upload):
        return _from_file(sent, newest, bounds)
    prediction_ids: Texts = []
    item_ids: Texts = []
    labels: list[Any] = []
    for first_row, text in json_rows.in_steps(json_rows.split(sent, NOUN, bounds.rows)):
        with validation.faults_within(NOUN, first_row):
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
    return OutcomeRows(prediction_ids, item_ids, read, label_sizes)


def _from_file(upload: Upload, newest: Layout, bounds: FileLimits) -> OutcomeRows:
    table = upload.file.open(bounds, upload.options.hints(FIELDS))
    columns = Columns(table, upload.options.columns, FIELDS)
    flags = label_flags(columns, newest.classes) if newest.score.several_labels else {}
    wanted = FIELDS[:2] if flags else FIELDS
    fields = {field: column for field in wanted if (column := columns.find_or_infer(field)) is not None}
    missing = ["item_id"] * fields.keys().isdisjoint(FIELDS[:2]) + ["label"] * (
        not flags and "label" not in fields
    )
    if missing:
        remark = "A prediction_id does as well as an item_id." * ("item_id" in missing)
        raise missing_columns(columns, missing, newest.classes, newest.score.task, remark)
    is_json = newest.has_offers and table.keep_as_json(fields["label"])
    numbers = [fields["label"]] if newest.score.task == "regression" else []
    count, parts = table.read(sorted({*fields.values(), *flags.values()}), numbers)
    if not count:
        raise file_fault("has no rows; send at least one outcome")
    ids: dict[str, Texts] = {"prediction_id": [], "item_id": []}
    pieces: list[Any] = []
    locate_errors = partial(placed, table, NOUN, fields)
    with locate_errors():
        for part in parts:
            with validation.faults_within(NOUN, len(ids["item_id"])):
                pieces.append(from_flags(table, flags, part) if flags else part[fields["label"]])
                for field, found in ids.items():
                    texts = cells.texts(part[fields[field]], field) if field in fields else None
                    found += texts or [None] * len(pieces[-1])
    column, is_untyped = pa.concat_arrays(pieces), not flags and table.is_untyped(fields["label"])

    def read(some: Array, layout: Layout) -> Array:
        if layout.has_offers:
            return read_answers(column.take(some), layout, is_json, is_untyped)
        return read_labels(column.take(some), layout, is_untyped)

    return OutcomeRows(
        ids["prediction_id"],
        ids["item_id"],
        read,
        nested.sizes_of(column),
        locate_errors,
        columns.inferred,
    )
