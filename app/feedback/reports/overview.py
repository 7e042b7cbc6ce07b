"""The state of every model in service, for pages and scrapes that ask for all of them again and again."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import sqlalchemy as sa
from cachetools import LRUCache

from app.access.callers import Caller, visible
from app.calibrating.calibrations.service import Calibrations
from app.conformal.diagnostics import Coverage, coverage
from app.feedback.alarms import records
from app.feedback.alarms.service import Alarms
from app.feedback.alarms.watches import Watch
from app.feedback.reports.report import Reports
from app.feedback.reports.schemas import Report, ReportQuery
from app.feedback.tables import alarms
from app.serving.indexes import scans
from app.serving.predictors.predictor import Revision
from app.serving.predictors.service import Predictors
from app.serving.tables import revisions
from app.storage.engine import Database
from app.storage.record_keys import MAX_KEY

T = TypeVar("T")

CACHED = 50_000
# A slow figure is reused for this many times as long as it took, which bounds the share of time spent here.
REST = 30
QUICK_SECONDS = 0.5


class InService(NamedTuple):
    revision: Revision
    target: float
    labelled: int
    coverage: Coverage | None
    """These three are of the calibration in service, under all the revisions that it has had."""
    has_open_alarm: bool
    evidence: float | None
    """That of the model's newest calibration that has outcomes; None if no drift test applies to it."""
    last_outcome: int
    """The key of the model's newest outcome, or 0."""


class Overview:
    def __init__(
        self,
        database: Database,
        alarms: Alarms,
        calibrations: Calibrations,
        predictors: Predictors,
        reports: Reports,
    ) -> None:
        self._database, self._alarms, self._calibrations = database, alarms, calibrations
        self._predictors, self._reports = predictors, reports
        self._kept: LRUCache[Hashable, tuple[float, Any, Any]] = LRUCache(CACHED)
        self._lock = threading.Lock()

    def in_service(self, caller: Caller) -> Iterator[InService]:
        self._alarms.catch_up(caller)
        with self._database.read() as connection:
            serving = self._predictors.all_serving(connection, caller)
            watches = {(w.predictor, w.calibration_id): w for w in Watch.all(connection, caller)}
            alarmed = records.select(caller, "open").with_only_columns(
                *alarms.c["predictor", "model_version"]
            )
            with_alarms = set(map(tuple, connection.execute(alarmed)))
            history = sa.select(*revisions.c["predictor", "model_version", "calibration_id"]).where(
                visible(caller, revisions)
            )
            by_model = defaultdict(list)
            for name, model, calibration_id in connection.execute(
                history.order_by(revisions.c.revision.desc())
            ):
                if watch := watches.get((name, calibration_id)):
                    by_model[name, model].append(watch)
        for revision in serving:
            model = revision.predictor, revision.model_version
            calibration = self._calibrations.load(revision.calibration_id)
            watch = watches.get((revision.predictor, revision.calibration_id))
            labelled, observed = self._coverage(watch, len(serving)) if watch else (0, None)
            evidence = next((each.evidence for each in by_model[model] if each.outcomes), 0.0)
            yield InService(
                revision,
                float(1 - calibration.recipe.alpha),
                labelled,
                observed,
                model in with_alarms,
                None if calibration.procedure.drift_obstacle else evidence,
                max((each.last_outcome for each in by_model[model]), default=0),
            )

    def report(self, caller: Caller, revision: Revision, among: int) -> Report:
        """Gives a report on a revision's calibration, without tables, and with its model's current drift."""
        name, query = revision.predictor, ReportQuery(calibration_id=revision.calibration_id)

        def work_out() -> Report:
            return self._reports.report(caller, name, query) | {"by_class": [], "by_group": [], "by_size": []}

        report = self._reused(("report", revision.key), object(), among, work_out)
        found = self._alarms.open(caller, name, None, CACHED)
        return report | {
            "drift": self._reports.drift(caller, name, revision.model_version),
            "open_alarms": [alarm for alarm in found if alarm["model_version"] == revision.model_version],
        }

    def _coverage(self, watch: Watch, among: int) -> tuple[int, Coverage | None]:
        def work_out() -> tuple[int, Coverage | None]:
            labelled, covered = 0, 0.0
            with self._database.read() as connection:
                for some, _ in scans.labelled(connection, watch.caller, watch.wanted, range(MAX_KEY)):
                    labelled, covered = (
                        labelled + len(some),
                        covered + float(some["covered"].sum(dtype=np.float64)),
                    )
            return labelled, coverage(covered, labelled)

        subject = watch.project, watch.predictor, watch.calibration_id
        return self._reused(subject, (watch.version, watch.floor), min(among, 20), work_out)

    def _reused(self, subject: Hashable, version: object, among: int, work_out: Callable[[], T]) -> T:
        """Works a figure out again if its version has changed, unless `among` such would take too long."""
        with self._lock:
            until, known, value = self._kept.get(subject, (0.0, None, None))
            if version != known and (start := time.monotonic()) >= until:
                value = work_out()
                cost = (time.monotonic() - start) * among
                self._kept[subject] = start + REST * cost if cost > QUICK_SECONDS else 0.0, version, value
        return value  # type: ignore[no-any-return]
