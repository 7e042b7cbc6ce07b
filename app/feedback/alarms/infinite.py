"""The alarm of an adaptive threshold that has turned infinite. It is stored with that adjustment."""

from dataclasses import dataclass

import sqlalchemy as sa

from app.access.callers import acting_in
from app.calibrating.calibrations.service import Calibrations
from app.conformal.adaptation import Track
from app.conformal.drift import Firing
from app.feedback.alarms import records
from app.feedback.alarms.records import INFINITE, AlarmRecords
from app.feedback.alarms.watches import LOCK, Watch
from app.feedback.tables import alarms
from app.serving.adjustments import steps
from app.serving.adjustments.steps import Owner, Step
from app.serving.predictors.service import Predictors
from app.storage.engine import also_lock
from app.storage.packing import to_json

MOST_STEPS_BACK = 2000


@dataclass
class InfiniteThresholds:
    _calibrations: Calibrations
    _predictors: Predictors
    _records: AlarmRecords

    def fire(self, connection: sa.Connection, owner: Owner, step: Step) -> None:
        """One alarm stays open for a stratum, however often its threshold comes back and goes again."""
        caller, calibration = acting_in(owner.project), self._calibrations.load(owner.calibration_id)
        if not self._predictors.get(caller, owner.predictor).adapts(calibration.id):
            return
        also_lock(connection, LOCK)
        stratum = None if step.stratum is None else to_json(step.name(calibration))
        same = records.select(caller, "open", cause=INFINITE, **Watch(*owner).wanted)
        if connection.execute(same.where(alarms.c.stratum == stratum)).first():
            return
        self._records.fire(
            connection,
            Watch(*owner),
            stratum,
            _firing(connection, owner, step, float(calibration.recipe.alpha)),
        )


def _firing(connection: sa.Connection, owner: Owner, step: Step, own: float) -> Firing:
    """Counts the misses at the calibration's own alpha, since the debt was last no more than one slack."""
    alpha, side = min(step.overdrawn())
    first, base = step, [Track()]
    for back, earlier in enumerate(owner.backwards(connection, step.stratum, step.number - 1)):
        track = earlier.tracks[alpha][side] if alpha in earlier.tracks else Track()
        if track.debt <= track.slack or back == MOST_STEPS_BACK:
            base = [*earlier.tracks[own]]
            break
        first = earlier
    began, tipped = (_predictions(connection, each) for each in (first, step))
    now = step.tracks[own]
    outcomes = max(now[0].outcomes - base[0].outcomes, 1)
    misses = sum(track.misses for track in now) - sum(track.misses for track in base)
    return Firing(
        None, INFINITE, min(began), max(tipped), step.counted, outcomes, min(max(misses, 0), outcomes)
    )


def _predictions(connection: sa.Connection, step: Step) -> list[int]:
    evidence = steps.evidence_of(connection, step)
    return [key for key, _ in (*evidence.addresses, *(each.address for each in evidence.corrections))]
