"""Reports on the revisions in service, for pages and scrapes that ask for all of them again and again."""

import threading
import time
from collections.abc import Iterator
from itertools import islice

import sqlalchemy as sa
from cachetools import LRUCache

from app.access.callers import Caller, visible
from app.feedback.reports.report import Reports
from app.feedback.reports.schemas import Report, ReportQuery
from app.feedback.tables import outcomes
from app.serving.predictors.predictor import Revision
from app.serving.predictors.service import Predictors
from app.serving.tables import revisions
from app.storage.changes import Changes
from app.storage.engine import Database

CACHED = 2048
# A slow report is reused for this many times as long as it took, which bounds the share of time spent here.
REST = 30
QUICK_SECONDS = 0.5


class Overview:
    def __init__(
        self, database: Database, changes: Changes, predictors: Predictors, reports: Reports
    ) -> None:
        self._database, self._changes = database, changes
        self._predictors, self._reports = predictors, reports
        self._kept: LRUCache[int, tuple[float, Report]] = LRUCache(CACHED)
        self._lock = threading.Lock()

    def labelled(self, caller: Caller, most: int) -> Iterator[tuple[Revision, Report]]:
        """Gives the revisions in service of the predictors that have outcomes, each with its report."""
        has_outcomes = sa.exists().where(visible(caller, outcomes, predictor=revisions.c.predictor))
        query = sa.select(revisions.c.predictor).where(
            revisions.c.revision == 1, has_outcomes, visible(caller, revisions)
        )
        self._changes.follow()
        names = [row.predictor for row in self._database.rows(query.order_by(revisions.c.key).limit(most))]
        found = (self._predictors.served(caller, name).value for name in names)
        serving = (r for served in found if served for r in served.predictor.serving.values())
        return ((revision, self.report(caller, revision, len(names))) for revision in islice(serving, most))

    def report(self, caller: Caller, revision: Revision, among: int = 1) -> Report:
        """Gives a report without its tables. `among` is how many reports are being asked for together."""
        with self._lock:
            until, report = self._kept.get(revision.key, (0.0, None))
            if report is None or time.monotonic() >= until:
                start = time.monotonic()
                report = self._reports.report(
                    caller, revision.predictor, ReportQuery(revision=revision.number)
                )
                report |= {"by_class": [], "by_group": [], "by_size": []}
                cost = (time.monotonic() - start) * among
                self._kept[revision.key] = (start + REST * cost if cost > QUICK_SECONDS else 0.0, report)
        return report
