"""The drift test, run over a calibration's predictions in their order."""

from datetime import timedelta

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller
from app.calibrating.calibrations.calibration import Calibration
from app.conformal import drift
from app.feedback.reports.schemas import Drift
from app.serving.indexes import facts
from app.storage.record_keys import MAX_KEY, key_aged, time_of


def watch(
    connection: sa.Connection,
    caller: Caller,
    predictor: str,
    calibration: Calibration | None,
    delay: int,
    until: int = MAX_KEY,
) -> Drift:
    """Runs the drift test from the first prediction. Each other start would risk another false alarm."""
    result: Drift = {
        "status": "no_outcomes",
        "message": "No prediction of this calibration is labelled, and older than label_delay_seconds, yet.",
        "calibration_id": calibration.id if calibration else None,
        "outcomes": 0,
        "evidence": 0.0,
        "alarm_at": None,
        "alarm_after_outcomes": None,
        "false_alarm_rate": drift.FALSE_ALARM_RATE,
        "label_delay_seconds": delay,
    }
    if calibration is None:
        return result
    procedure = calibration.procedure
    if obstacle := procedure.drift_obstacle:
        return result | {"status": "not_applicable", "message": obstacle}
    if delay:
        until = min(until, key_aged(timedelta(seconds=delay)))

    test, bounds = drift.DriftTest(), procedure.miss_bounds()
    column, strata = procedure.stratum_column, procedure.named_cutoffs(calibration.class_names)
    tags = [facts.tag(column, name) for name, _ in strata] if column else []
    for some in facts.scan(
        connection, caller, {"calibration_id": calibration.id, "predictor": predictor}, range(until)
    ):
        labelled = some.compress(~np.isnan(some["covered"]))
        before = test.outcomes
        places = facts.places_of(labelled[column], tags) if column else [0]
        test.read(procedure.missed(labelled["covered"]), bounds[places])
        if test.alarm_after and not result["alarm_at"]:
            result["alarm_at"] = time_of(int(labelled["key"][test.alarm_after - before - 1]))
    result |= {"outcomes": test.outcomes, "evidence": test.evidence, "alarm_after_outcomes": test.alarm_after}
    if test.alarm_after:
        message = (
            "Misses became more frequent than this calibration can explain. Recalibrate on recent outcomes."
        )
        return result | {"status": "alarm", "message": message}
    if test.outcomes:
        return result | {"status": "ok", "message": "The misses so far give no sufficient evidence of drift."}
    return result
