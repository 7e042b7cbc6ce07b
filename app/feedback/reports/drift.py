"""What the drift tests have found, as a report shows it."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from app.access.callers import Caller
from app.calibrating.calibrations.calibration import Calibration
from app.conformal.drift import FALSE_ALARM_RATE
from app.errors import quote_all
from app.feedback.alarms.service import Alarms
from app.feedback.alarms.watches import Watch
from app.feedback.reports.schemas import Drift
from app.storage.packing import from_json
from app.storage.record_keys import MAX_KEY, time_of


@dataclass
class Drifts:
    _alarms: Alarms

    def newest(
        self,
        connection: sa.Connection,
        caller: Caller,
        name: str,
        calibrations: Sequence[Calibration],
        delay: int,
        until: int = MAX_KEY,
    ) -> Drift:
        """Gives the drift of the first of these calibrations that has outcomes, or else of the first."""
        watches = {watch.calibration_id: watch for watch in Watch.all(connection, caller, predictor=name)}
        for calibration in calibrations:
            watch = watches.get(calibration.id)
            watch = watch and self._alarms.watches.as_of(connection, watch, until)
            # One that can never be tested must not hide behind an earlier one's "ok".
            if calibration.procedure.drift_obstacle or (watch and watch.outcomes):
                return self._view(calibration, watch, delay)
        return self._view(next(iter(calibrations), None), None, delay)

    def _view(self, calibration: Calibration | None, watch: Watch | None, delay: int) -> Drift:
        result: Drift = {
            "status": "no_outcomes",
            "message": "No prediction of this calibration is labelled, "
            "and older than label_delay_seconds, yet.",
            "calibration_id": calibration.id if calibration else None,
            "outcomes": 0,
            "evidence": 0.0,
            "began_at": None,
            "alarm_at": None,
            "alarm_after_outcomes": None,
            "false_alarm_rate": FALSE_ALARM_RATE,
            "label_delay_seconds": delay,
        }
        if calibration and (obstacle := calibration.procedure.drift_obstacle):
            return result | {"status": "not_applicable", "message": obstacle}
        if calibration and not calibration.procedure.promises_every_answer:
            result["false_alarm_rate"] = self._alarms.watches.plan(calibration.id)[0].false_alarm_rate(False)
            result["message"] = "No accepted answer older than label_delay_seconds has an outcome or a check."
        if not (calibration and watch):
            return result
        rate = self._alarms.watches.plan(calibration.id)[0].false_alarm_rate(bool(watch.early))
        result |= {"outcomes": watch.outcomes, "evidence": watch.evidence, "false_alarm_rate": rate}
        if not watch.firings:
            return result | {
                "status": "ok",
                "message": "The misses so far give no sufficient evidence of drift.",
            }
        strata = [from_json(stratum) for stratum in self._alarms.records.strata(watch) if stratum]
        where = f", in {calibration.procedure.stratum_noun} {quote_all(strata)}" if strata else ""
        first = next((firing for firing in watch.firings if firing.place is None), watch.firings[0])
        message = f"Misses became more frequent than this calibration can explain{where}."
        message += " Recalibrate on recent outcomes."
        if first.cause == "spot_checks":
            message = "Spot checks find more accepted answers wrong than the bound allows. "
            message += "Send outcomes for a random sample of all predictions, and recalibrate on those."
        if first.cause == "new_labels" and not strata:
            message = (
                "Labels that are none of the classes became more frequent. Train a model that knows them."
            )
        return result | {
            "status": "alarm",
            "message": message,
            "began_at": time_of(first.began_key),
            "alarm_at": time_of(first.tipped_key),
            "alarm_after_outcomes": first.after_outcomes,
        }
