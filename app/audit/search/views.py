"""Recorded predictions as auditors see them: enough to work each set out by hand."""

from typing import Any

import msgspec

from app.audit.search.schemas import Decision, PredictionRecord
from app.feedback.outcomes import history
from app.feedback.reviews.schemas import ReviewView
from app.inputs.views import as_rows, draws_of
from app.serving.predictions.answered import AnsweredItems
from app.serving.predictions.stored import Stored
from app.storage.record_keys import time_of


def decisions(answered: AnsweredItems, ids: list[str]) -> list[Decision]:
    calibration, items = answered.calibration, answered.items
    used = answered.verdicts[["threshold", "tolerance"]]
    cutoffs = calibration.procedure.explain(items, used, calibration.examples, calibration.class_names)
    views = msgspec.to_builtins(answered.views(ids))
    return [view | cutoff for view, cutoff in zip(views, cutoffs, strict=True)]


def records(
    stored: Stored, labels: history.History, reviews: dict[tuple[int, int], ReviewView]
) -> list[PredictionRecord]:
    answered = stored.answered
    revision, calibration = answered.revision, answered.calibration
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
    found: list[Any] = [
        {
            **decision,
            "created_at": time_of(address[0]),
            "created_by": caller,
            **shared,
            "input": row,
            "draws": draws,
            "outcome": history.view(labels[address]) if address in labels else None,
            "review": reviews.get(address),
        }
        for decision, address, caller, row, draws in zip(
            decisions(answered, stored.ids()),
            stored.addresses(),
            stored.created_by.tolist(),
            as_rows(answered.items, calibration.layout),
            draws_of(answered.items),
            strict=True,
        )
    ]
    return found
