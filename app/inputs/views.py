"""Turns a batch back into JSON rows, as the caller could have sent them."""

from typing import Any

import msgspec
from typing_extensions import TypedDict

from app.conformal.batch import Batch
from app.inputs import offers
from app.inputs.layout import Layout


class CandidateView(TypedDict):
    label: str | int | None
    score: float


class RowView(TypedDict, total=False):
    id: str
    probabilities: list[float]
    scores: list[float]
    candidates: list[CandidateView]
    prediction: float
    scale: float
    lower: float
    upper: float
    weight: float
    group: str
    unit: str
    metadata: dict[str, Any]


class Draws(TypedDict, total=False):
    own_mass: float
    tie: float
    sampled: bool
    spot_check: float


def draws_of(batch: Batch) -> list[Any]:
    if batch.draws is None:
        return [{} for _ in range(len(batch))]
    return [dict(zip(batch.draws.dtype.names or (), row, strict=True)) for row in batch.draws.tolist()]


def as_rows(batch: Batch, layout: Layout) -> list[Any]:
    reads, outputs = layout.score.reads, batch.outputs.tolist()
    rows: list[dict[str, Any]] = (
        [{reads[0]: numbers} for numbers in outputs]
        if layout.classes
        else [dict(zip(reads, numbers, strict=True)) for numbers in outputs]
    )
    optional: dict[str, list[Any] | None] = {
        "id": batch.ids,
        "weight": None if batch.weights is None else batch.weights.tolist(),
        "group": batch.groups,
        "unit": batch.units,
        "metadata": [text and msgspec.json.decode(text) for text in batch.metadata or ()],
    }
    for field, column in optional.items():
        for row, value in zip(rows, column or (), strict=False):
            if value is not None:
                row[field] = value
    for row, label in zip(
        rows, () if batch.labels is None else layout.spell_examples(batch.labels), strict=False
    ):
        row["label"] = label
    for row, offer in zip(rows, batch.offers or (), strict=False):
        pairs = zip(offers.spell(offer), offer.scores, strict=True)
        row["candidates"] = [{"label": label, "score": score} for label, score in pairs]
        if "label" in row:
            row["label"] = offer.answer
    for row, is_erased in zip(rows, batch.erased or (), strict=False):
        for field in ("id", "unit") if is_erased else ():
            row.pop(field, None)
    return rows
