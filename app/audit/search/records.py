"""Predictions as auditors see them, put together field by field.

A table is made straight from the fields. Only JSON needs an object for each prediction.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from msgspec import UNSET

from app.audit.search.schemas import PredictionRecord
from app.conformal.batch import Array
from app.feedback.outcomes import history
from app.feedback.reviews.schemas import ReviewView
from app.inputs.views import as_rows, draws_of
from app.serving.predictions.answered import AnsweredItems
from app.serving.predictions.stored import Stored
from app.storage.record_keys import time_of

Reviews = Mapping[tuple[int, int], ReviewView]


class Same(NamedTuple):
    """A field that has one value for all the predictions."""

    value: Any


Fields = dict[str, list[Any] | Same]
"""A list has a value for each prediction, which is UNSET where that prediction lacks the field."""


@dataclass
class Records:
    """Some predictions of one revision, with enough to work their answers out by hand."""

    stored: Stored
    fields: Fields
    labels: list[list[history.Entry] | None]
    """Each prediction's labels, oldest first. Only `each` makes the field `outcome` of them."""

    @classmethod
    def of(cls, stored: Stored, labels: history.History, reviews: Reviews) -> Self:
        answered, addresses, keys = stored.answered, stored.addresses(), stored.keys.tolist()
        revision, calibration, items = answered.revision, answered.calibration, answered.items
        shared = {
            "predictor": revision.predictor,
            "revision": revision.number,
            "policy": revision.policy.model_dump(),
            "calibration_id": calibration.id,
            "model_version": revision.model_version,
            "score": calibration.recipe.score.model_dump(),
            "alpha": calibration.recipe.alpha,
            **calibration.options(),
            "classes": calibration.class_names or None,
        }
        times = {key: time_of(key) for key in set(keys)}
        fields: Fields = {
            **decision_fields(answered, stored.ids()),
            "created_at": [*map(times.get, keys)],
            "created_by": stored.created_by.tolist(),
            **{name: Same(value) for name, value in shared.items()},
            "input": as_rows(items, calibration.layout),
            "draws": Same({}) if items.draws is None else draws_of(items),
            "outcome": Same(None),
            "review": [*map(reviews.get, addresses)] if reviews else Same(None),
        }
        if items.erased:
            fields["erased"] = [True if is_erased else UNSET for is_erased in items.erased]
        return cls(stored, fields, [*map(labels.get, addresses)])

    def each(self) -> list[PredictionRecord]:
        return objects(self.fields | {"outcome": [each and history.view(each) for each in self.labels]})


def oldest_first(page: Sequence[Records]) -> Array:
    """Gives the order of a page's predictions, which are counted one revision after another."""
    addresses = [(part.stored.positions, part.stored.keys) for part in page]
    return np.lexsort(np.hstack(addresses)) if page else np.empty(0, int)


def newest_first(page: Sequence[Records]) -> list[PredictionRecord]:
    found = [record for part in page for record in part.each()]
    return [found[place] for place in oldest_first(page)[::-1].tolist()]


def decision_fields(answered: AnsweredItems, ids: list[str]) -> Fields:
    """Gives the fields of a `Decision`: the answer as its caller got it, and the cutoff that gave it."""
    calibration, views, fields = answered.calibration, answered.views(ids), Fields()
    for name in views[0].__struct_fields__:
        if (values := [*map(attrgetter(name), views)]).count(UNSET) < len(values):
            holds_structs = name in ("interval", "by_alpha")
            fields[name] = msgspec.to_builtins(values, builtin_types=[Decimal]) if holds_structs else values
    if answered.adjustments is not None:
        fields |= {"adaptive": Same(True), "adjustment": answered.adjustments.tolist()}
    used = answered.verdicts[["threshold", "tolerance"]]
    cutoffs = calibration.procedure.explain(
        answered.items, used, calibration.examples, calibration.class_names
    )
    names = dict.fromkeys(chain.from_iterable(cutoffs))
    return fields | {name: [*map(dict.get, cutoffs, repeat(name), repeat(UNSET))] for name in names}


def objects(fields: Fields) -> list[Any]:
    columns: list[Iterable[Any]] = [repeat(c.value) if isinstance(c, Same) else c for c in fields.values()]
    found: list[Any] = [*map(dict, map(zip, repeat(fields), zip(*columns, strict=False)))]
    for name, column in fields.items():
        if isinstance(column, list) and UNSET in column:
            for record in found:
                if record[name] is UNSET:
                    del record[name]
    return found
