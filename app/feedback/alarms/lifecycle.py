"""When a predictor's alarms fire, are retracted, and are superseded."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.calibrating.calibrations.service import Calibrations
from app.feedback.alarms import records
from app.feedback.alarms.records import AlarmRecords
from app.feedback.alarms.watches import Watch
from app.feedback.tables import alarms
from app.serving.indexes import facts, scans
from app.serving.predictors.predictor import Predictor
from app.serving.tables import revisions
from app.storage.packing import from_json

# A later calibration has proved itself with this many outcomes, or enough to expect this many misses.
PROVING_OUTCOMES = 200
PROVING_MISSES = 20


@dataclass
class Lifecycle:
    _calibrations: Calibrations
    _records: AlarmRecords

    def follow(
        self,
        connection: sa.Connection,
        caller: Caller,
        predictor: Predictor,
        before: dict[str, Watch],
        now: dict[str, Watch],
    ) -> None:
        """Brings the alarms into line with the watches, which are given by their calibrations' ids."""
        name, serving = predictor.newest.predictor, {r.calibration_id for r in predictor.serving.values()}
        for calibration_id, watch in now.items():
            earlier = before.get(calibration_id)
            if watch.firings != (earlier.firings if earlier else []) or (
                watch.firings and calibration_id in serving
            ):
                self._fire_and_retract(connection, watch, earlier, calibration_id in serving)
        if still_open := connection.execute(records.select(caller, "open", predictor=name)).all():
            pair = revisions.c["calibration_id", "model_version"]
            newest = sa.select(*pair, sa.func.max(revisions.c.key)).where(
                visible(caller, revisions, predictor=name)
            )
            published = {row[0]: (row[1], row[2]) for row in connection.execute(newest.group_by(*pair))}
            counts = cache(partial(_outcomes_by, connection, now))
            for alarm in still_open:
                model, key = published[alarm.calibration_id]
                later = (w for c, w in now.items() if published[c][0] == model and published[c][1] > key)
                if alarm.cause == records.INFINITE:
                    if not predictor.adapts(alarm.calibration_id):
                        self._records.close(connection, caller, alarm.key, "superseded")
                elif model not in predictor.serving or any(
                    self._has_proved_sound(w, alarm, partial(counts, key)) for w in later
                ):
                    self._records.close(connection, caller, alarm.key, "superseded")

    def _fire_and_retract(
        self, connection: sa.Connection, watch: Watch, earlier: Watch | None, is_serving: bool
    ) -> None:
        firings, known = self._records.strata(watch), self._records.strata(earlier) if earlier else {}
        stored = connection.execute(records.select(watch.caller, **watch.wanted).order_by(alarms.c.key))
        newest = {alarm.stratum: alarm for alarm in stored if alarm.cause != records.INFINITE}
        for stratum, alarm in newest.items():
            if alarm.status == "open" and stratum not in firings:
                self._records.close(connection, watch.caller, alarm.key, "retracted")
        for stratum, firing in firings.items():
            # A rollback can put a calibration back into service, whose alarm must then sound again.
            is_back = is_serving and stratum in newest and newest[stratum].status == "superseded"
            if stratum not in known or is_back:
                self._records.fire(connection, watch, stratum, firing)

    def _has_proved_sound(self, later: Watch, alarm: sa.Row[*tuple[Any, ...]], counts: Any) -> bool:
        """A calibration that rules nothing out is not being tested, and so proves nothing."""
        calibration = self._calibrations.load(later.calibration_id)
        needed = max(PROVING_OUTCOMES, math.ceil(PROVING_MISSES / calibration.recipe.alpha))
        if (
            later.firings
            or later.outcomes < needed
            or calibration.procedure.is_unbounded(calibration.examples)
        ):
            return False
        column = self._calibrations.load(alarm.calibration_id).procedure.stratum_column
        if alarm.stratum is None or column is None:
            return bool(counts(later.calibration_id, "condition").total() >= needed)
        return bool(
            counts(later.calibration_id, column)[facts.tag(column, from_json(alarm.stratum))] >= needed
        )


def _outcomes_by(
    connection: sa.Connection, now: dict[str, Watch], since: int, calibration_id: str, column: str
) -> Counter[int]:
    """Counts a watch's outcomes by a field of their facts. Those from before a rollback say nothing."""
    watch, counts = now[calibration_id], Counter[int]()
    for some, _ in scans.labelled(connection, watch.caller, watch.wanted, range(since, watch.read_until)):
        values, times = np.unique(some[column][~np.isnan(some["covered"])], return_counts=True)
        counts.update(dict(zip(values.tolist(), times.tolist(), strict=True)))
    return counts
