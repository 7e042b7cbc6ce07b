"""Packs answered items into rows of the table `requests`, and unpacks them again."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise, repeat
from typing import Any, Self

import msgspec
import numpy as np
import sqlalchemy as sa

from app.calibrating.calibrations.calibration import Calibration
from app.conformal.batch import Array, Batch, Offer, draw_type
from app.conformal.policy import EMPTY, OVERSIZED
from app.inputs import offers
from app.serving.ids import format_prediction_ids
from app.serving.predictions.answered import VERDICT, AnsweredItems, other_answer_type
from app.serving.predictors.predictor import Revision
from app.storage.packing import narrowed, packable, to_json, unpack_array, unpack_floats

FORMAT = "requests/2"
# A column longer than this goes to the database as a view of its array, and is not copied.
UNCOPIED_BYTES = 1 << 20


def pack(
    answered: AnsweredItems,
    counts: Sequence[int],
    stamps: Sequence[tuple[str | None, str]],
    digests: Sequence[bytes | None],
) -> list[tuple[Any, ...]]:
    """Returns a row in FORMAT for each request. Their items follow one another, `counts` to each."""
    revision, items, regions = answered.revision, answered.items, answered.regions
    served_by = (revision.predictor, revision.number, revision.model_version, revision.calibration_id)
    regions = packable(regions, "?" if regions.dtype == bool else "<f8")
    spans = list(pairwise(accumulate(counts, initial=0)))

    def split(array: Array | None) -> list[Any]:
        if array is None:
            return [None] * len(spans)
        if len(spans) == 1 and array.nbytes > UNCOPIED_BYTES:
            return [np.ascontiguousarray(array).view(np.uint8).ravel().data]
        # sqlite3 binds a bytearray at once, but looks for an adapter for bytes.
        packed, step = bytearray(array.tobytes()), array.nbytes // len(array)
        return [packed] if len(spans) == 1 else [packed[a * step : b * step] for a, b in spans]

    def texts(column: list[Any] | None) -> list[str | None]:
        if column is None:
            return [None] * len(spans)
        return [None if (part := column[a:b]).count(None) == b - a else to_json(part) for a, b in spans]

    outputs = narrowed(items.outputs)
    if outputs.nbytes > UNCOPIED_BYTES:
        # They are the same numbers, and this frees a wider copy before the database makes its own.
        items.outputs = outputs
    conditions = split(answered.verdicts["condition"])
    return list(
        zip(
            *zip(*stamps, strict=True),
            *([value] * len(spans) for value in served_by),
            counts,
            [part.count(EMPTY) for part in conditions],
            [part.count(OVERSIZED) for part in conditions],
            [int(answered.with_p_values)] * len(spans),
            split(answered.verdicts),
            texts(items.groups),
            split(items.weights),
            split(items.draws),
            split(regions),
            split(answered.spot_checks),
            [offers.pack_scores(items.offers[a:b]) for a, b in spans] if items.offers else split(None),
            [answered.calibration.adjustment] * len(spans),
            split(answered.others),
            split(outputs),
            digests,
            *map(texts, (items.ids, items.units, items.metadata, None)),
            texts(items.offers and [offer.labels for offer in items.offers]),
            strict=True,
        )
    )


def addresses(keys: Sequence[int], counts: Sequence[int]) -> tuple[Array, Array]:
    """Returns the request key and the position of every item of these requests, both as (items,)."""
    starts = np.cumsum(counts) - counts
    return np.repeat(np.array(keys, np.int64), counts), np.arange(sum(counts)) - np.repeat(starts, counts)


def places(all_keys: Array, keys: Array, positions: Array) -> Array:
    """Finds each (key, position) in `all_keys`, the sorted request key of every item, or gives -1."""
    found = np.searchsorted(all_keys, keys) + positions
    return np.where((found < len(all_keys)) & (all_keys.take(found, mode="clip") == keys), found, -1)


def joined_texts(packed: Sequence[str | None], counts: Sequence[int], entry: Any = Any) -> list[Any] | None:
    """Joins one JSON column of several requests into a list with an entry for each item."""
    if not any(packed):
        return None
    parts = (text[1:-1] if text else ",".join(["null"] * n) for text, n in zip(packed, counts, strict=True))
    values: list[Any] = msgspec.json.decode(f"[{','.join(parts)}]", type=list[entry])
    return values


@dataclass(slots=True)
class Stored:
    """Recorded predictions of one revision. The arrays are (items,)."""

    answered: AnsweredItems
    keys: Array
    positions: Array
    created_by: Array

    @classmethod
    def unpack(cls, rows: Sequence[sa.Row[Any]], revision: Revision, calibration: Calibration) -> Self:
        column = dict(zip(rows[0]._fields, zip(*rows, strict=True), strict=True))
        counts, width = column["items"], calibration.layout.width
        items = Batch(np.empty((sum(counts), 0)))
        if "outputs" in column:
            outputs = zip(column["outputs"], counts, strict=True)
            items.outputs = np.concatenate([unpack_floats(raw, n, width) for raw, n in outputs])
        items.ids, items.groups, items.units, items.erased = (
            joined_texts(column[f"item_{name}"], counts) for name in ("ids", "groups", "units", "erased")
        )
        items.metadata = joined_texts(column["item_metadata"], counts, msgspec.Raw)

        def array(name: str, dtype: Any) -> Any:
            return unpack_array(b"".join(filter(None, column[name])), dtype, width)

        items.weights = array("weights", "<f8")
        items.draws = array("draws", draw_type(calibration.procedure.draws + revision.policy.draws))
        if calibration.layout.has_offers:
            scores = chain.from_iterable(map(offers.unpack_scores, column["candidate_scores"]))
            items.offers = [
                *map(Offer, scores, joined_texts(column["item_candidates"], counts) or repeat(None))
            ]
        checked = np.frombuffer(b"".join(column["spot_checks"]), bool) if revision.policy.spot_check else None
        regions = array("regions", "?" if calibration.layout.classes else "<f8").reshape(len(items), -1)
        verdicts = array("verdicts", VERDICT)
        with_p_values = bool(rows[0].with_p_values)
        answered = AnsweredItems(revision, calibration, items, verdicts, regions, with_p_values, checked)
        if revision.extra_alphas:
            others = array("other_answers", other_answer_type(calibration.layout))
            answered.others = others.reshape(len(items), len(revision.extra_alphas))
        if revision.adapt:
            answered.adjustments = np.repeat(np.array(column["adjustment"], np.int64), counts)
        return cls(
            answered,
            *addresses(column["key"], counts),
            np.repeat(np.array(column["created_by"], object), counts),
        )

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.answered[rows], self.keys[rows], self.positions[rows], self.created_by[rows])

    def ids(self) -> list[str]:
        return format_prediction_ids(self.keys.tolist(), self.positions.tolist())

    def addresses(self) -> list[tuple[int, int]]:
        return list(zip(self.keys.tolist(), self.positions.tolist(), strict=True))
