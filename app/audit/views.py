"""Recorded predictions as auditors see them: enough to work each set out by hand."""

from typing import Any

from app.audit.schemas import Decision, PredictionRecord
from app.conformal.diagnostics import number
from app.db.keys import time_of
from app.inputs.views import rows_of
from app.predictions.answered import Answered
from app.predictions.stored import Stored


def decisions(answered: Answered, ids: list[str]) -> list[Decision]:
    cutoff = answered.calibration.method.cutoff
    return [
        {
            **view,
            "n": cutoff.n,
            "k": cutoff.k,
            "threshold": number(threshold),
            "tie_tolerance": cutoff.tolerance,
        }
        for view, threshold in zip(answered.views(ids), answered.verdicts["threshold"].tolist(), strict=True)
    ]


def records(stored: Stored) -> list[PredictionRecord]:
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
        "tie_rule": "inclusive",
        "classes": calibration.class_names or None,
    }
    found: list[Any] = [
        {**decision, "created_at": time_of(key), "created_by": caller, **shared, "input": row}
        for decision, key, caller, row in zip(
            decisions(answered, stored.ids()),
            stored.keys.tolist(),
            stored.created_by.tolist(),
            rows_of(answered.items, calibration.layout),
            strict=True,
        )
    ]
    return found
