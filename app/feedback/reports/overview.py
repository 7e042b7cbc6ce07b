"""The state of every model in service, for pages and scrapes that ask for all of them again and again."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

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

Pair = tuple[str, str]
"""A predictor, and the id of a calibration."""

CACHED = 2048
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
        self._reports_kept: LRUCache[int, tuple[float, Report]] = LRUCache(CACHED)
        self._sums_kept: dict[str, tuple[float, dict[Pair, Any], dict[Pair, Any]]] = {}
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
        in_service = watches.keys() & {(revision.predictor, revision.calibration_id) for revision in serving}
        sums = self._sums(caller, {pair: watches[pair] for pair in in_service})
        for revision in serving:
            model = revision.predictor, revision.model_version
            calibration = self._calibrations.load(revision.calibration_id).under(revision.adapt)
            labelled, covered = sums.get((revision.predictor, revision.calibration_id), (0, 0))
            evidence = next((each.evidence for each in by_model[model] if each.outcomes), 0.0)
            yield InService(
                revision,
                float(1 - calibration.recipe.alpha),
                int(labelled),
                coverage(covered, labelled),
                model in with_alarms,
                None if calibration.procedure.drift_obstacle else evidence,
                max((each.last_outcome for each in by_model[model]), default=0),
            )

    def report(self, caller: Caller, revision: Revision, among: int) -> Report:
        """Gives a report on a revision's calibration, without tables, and with its model's current drift.

        `among` is how many reports are being asked for together.
        """
        name, model = revision.predictor, revision.model_version
        with self._lock:
            until, report = self._reports_kept.get(revision.key, (0.0, None))
            if (start := time.monotonic()) >= until or report is None:
                report = self._reports.report(
                    caller, name, ReportQuery(calibration_id=revision.calibration_id)
                )
                report |= {"by_class": [], "by_group": [], "by_size": []}
                self._reports_kept[revision.key] = _reusable_until(start, among), report
        found = [
            alarm
            for alarm in self._alarms.open(caller, name, None, CACHED)
            if alarm["model_version"] == model
        ]
        return report | {"drift": self._reports.drift(caller, name, model), "open_alarms": found}

    def _sums(self, caller: Caller, watches: dict[Pair, Watch]) -> dict[Pair, Any]:
        """Adds outcomes up again where a watch has changed, unless doing so was lately slow."""
        versions = {pair: (watch.version, watch.floor) for pair, watch in watches.items()}
        with self._lock:
            until, known, sums = self._sums_kept.get(caller.project, (0.0, {}, {}))
            may_wait = (start := time.monotonic()) < until
            stale = {p for p in versions if p not in known or (known[p] != versions[p] and not may_wait)}
            if stale:
                with self._database.read() as connection:
                    procedures = {pair: self._calibrations.load(pair[1]).procedure for pair in stale}
                    sums = sums | scans.coverage_sums(connection, caller, procedures)
                until = max(until, _reusable_until(start))
            known = {pair: versions[pair] if pair in stale else known[pair] for pair in versions}
            self._sums_kept[caller.project] = until, known, (sums := {pair: sums[pair] for pair in versions})
        return sums


def _reusable_until(start: float, among: int = 1) -> float:
    cost = (time.monotonic() - start) * among
    return start + REST * cost if cost > QUICK_SECONDS else 0.0
