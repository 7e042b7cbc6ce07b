"""Decides which tensor holds which of an item's fields, and passes them to the usual readers."""

from dataclasses import dataclass
from typing import Any

import msgspec

from app.errors import Fault, Refusal, invalid_field, listing, quote
from app.inputs import json_rows
from app.inputs.files.arrays import Arrays
from app.inputs.files.options import FileOptions
from app.inputs.files.rows import FileRows
from app.inputs.files.table import FileLimits, Hints
from app.inputs.layout import Layout
from app.inputs.rows import OUTPUT_FIELDS
from app.serving.open_inference.message import Message
from app.serving.open_inference.tensors import Tensor
from app.serving.predictions.jobs import Items

_BESIDE_OUTPUTS = ("id", "group", "unit", "weight", "metadata")
_INPUTS = (*OUTPUT_FIELDS, *_BESIDE_OUTPUTS, "classes")
# A few numbers, and names that are texts or integers, are worth making into the rows of a JSON request.
FEW_BYTES = 16 << 10
_KINDS_IN_ROWS = dict.fromkeys(OUTPUT_FIELDS.keys() - {"candidates"}, "f") | dict.fromkeys(
    ("id", "unit", "group"), "Uiu"
)
_NO_OPTIONS = FileOptions(decimal=None)


@dataclass
class _Tensors:
    by_field: dict[str, Tensor]

    def open(self, limits: FileLimits, hints: Hints, only_field: str | None = None) -> Arrays:
        table = Arrays(list(self.by_field.values()), limits)
        table.names = list(self.by_field)
        return table


def read_items(message: Message, layout: Layout, limits: FileLimits) -> Items:
    by_field = {tensor.name: tensor for tensor in message.tensors if tensor.name in _INPUTS}
    if not message.is_reply and (unknown := [t.name for t in message.tensors if t.name not in by_field]):
        raise invalid_field("inputs", f"has {quote(unknown[0])}, which is none of {', '.join(_INPUTS)}")
    if message.is_reply and layout.score.reads[0] in _missing(by_field, layout):
        tensor = _model_output(message.tensors, layout)
        by_field.pop(tensor.name, None)
        by_field[layout.score.reads[0]] = tensor
    if missing := _missing(by_field, layout):
        raise invalid_field(
            "outputs" if message.is_reply else "inputs",
            f"needs a tensor called {' and one called '.join(missing)}",
        )
    for tensor in by_field.values():
        tensor.check_type()
    try:
        return (
            _as_rows(by_field, layout, limits)
            or FileRows(_Tensors(by_field), _NO_OPTIONS, limits, layout).read()
        )
    except Refusal as refusal:
        raise refusal.changed(lambda fault: _in_a_tensor(fault, by_field)) from None


def _as_rows(by_field: dict[str, Tensor], layout: Layout, limits: FileLimits) -> Items:
    """Gives a small and plain request as rows, or else none.

    The pipeline checks the rows of many requests at once, which is twenty times as quick as reading a table.
    """
    tensors = by_field.values()
    if (
        sum(tensor.nbytes for tensor in tensors) > FEW_BYTES
        or len({tensor.shape[:1] for tensor in tensors}) > 1
        or not all(t.dtype.kind in _KINDS_IN_ROWS.get(field, "") for field, t in by_field.items())
        or not all(len(t.shape) in (1, 2) and 0 not in t.shape for t in tensors)
    ):
        return ()
    columns = [tensor.load().tolist() for tensor in tensors]
    limits.rows.check(len(columns[0]))
    # As JSON text, an infinity or a NaN becomes null. The table's reader then says what is wrong and where.
    text = msgspec.json.encode([dict(zip(by_field, row, strict=True)) for row in zip(*columns, strict=True)])
    try:
        return json_rows.decoder(False, layout.score.reads).decode(text)  # type: ignore[no-any-return]
    except msgspec.ValidationError:
        return ()


def _missing(by_field: dict[str, Tensor], layout: Layout) -> list[str]:
    return [
        field
        for field in layout.score.reads
        if field not in by_field and not (field == "probabilities" and "logits" in by_field)
    ]


def _model_output(tensors: list[Tensor], layout: Layout) -> Tensor:
    """Finds the output that the score reads in a model server's reply, where none has its field's name."""
    reads = layout.score.reads
    outputs = {t.name: t for t in tensors if t.name not in (*_BESIDE_OUTPUTS, "classes", *reads[1:])}
    only = next(iter(outputs.values())) if len(outputs) == 1 else None
    if layout.classes:
        # Probabilities are no nonconformity scores, and a classifier's `predict` holds labels.
        is_for_probabilities = reads == ("probabilities",)
        found = outputs.get("predict_proba", only)
        if (
            found
            and (is_for_probabilities or found.name not in ("predict_proba", "probabilities", "logits"))
            and found.shape[1:] == (layout.width,)
            and found.dtype.kind == "f"
        ):
            return found
        needed = (
            f"{'`predict_proba`, or ' * is_for_probabilities}an only output, of floats with a column for "
        )
        needed += f"each of the {layout.width:,} classes. A classifier's `predict` holds labels"
    elif reads[0] == "prediction":
        if found := outputs.get("predict", only):
            return found
        needed = "`predict`, or an only output"
    else:
        needed = f"outputs called {' and '.join(reads)}"
    sent = listing([f"{quote(tensor.name)} {tensor.sent_shape}" for tensor in tensors])
    raise invalid_field("outputs", f"has {sent}, and the score {layout.score.name} needs {needed}")


def _in_a_tensor(fault: Fault, by_field: dict[str, Tensor]) -> Fault:
    """Words a file's fault for a caller who sent tensors."""
    if fault.loc[:1] not in (("file",), ("items",)):
        return fault
    field: Any = fault.column or next(iter(fault.loc[2:]), None)
    if fault.loc[0] == "items":
        return Fault((*fault.loc[:2], *[field] * bool(field)), fault.message)
    return Fault((by_field[field].name if field in by_field else "inputs",), fault.message)
