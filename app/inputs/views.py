"""A batch back to rows, as the caller could have sent them."""

from typing import Any

from typing_extensions import TypedDict

from app.conformal.batch import Batch
from app.inputs.layout import Layout


class RowView(TypedDict, total=False):
    id: str
    probabilities: list[float]
    prediction: float
    group: str
    unit: str
    metadata: dict[str, Any]


def rows_of(batch: Batch, layout: Layout) -> list[Any]:
    reads, outputs = layout.score.reads, batch.outputs.tolist()
    rows: list[dict[str, Any]] = (
        [{reads[0]: numbers} for numbers in outputs]
        if layout.classes
        else [dict(zip(reads, numbers, strict=True)) for numbers in outputs]
    )
    optional: dict[str, list[Any] | None] = {
        "id": batch.ids,
        "label": None if batch.labels is None else layout.spell(batch.labels),
        "group": batch.groups,
        "unit": batch.units,
        "metadata": batch.metadata,
    }
    for field, column in optional.items():
        for row, value in zip(rows, column or (), strict=False):
            if value is not None:
                row[field] = value
    return rows
