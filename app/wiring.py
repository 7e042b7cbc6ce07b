"""The services, wired together once for the server and the commands alike."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from app.access.keys import Keys
from app.access.projects import Projects
from app.audit.archiver import Archiver
from app.audit.erasure.service import Erasures
from app.audit.retention import Retention
from app.audit.search.search import Search
from app.audit.search.service import Audit
from app.audit.verify.service import Verifier
from app.calibrating.calibrations.service import Calibrations
from app.calibrating.comparisons.service import Comparisons
from app.feedback.indexer import index_feedback, weigh
from app.feedback.outcomes.service import Outcomes
from app.feedback.reports.overview import Overview
from app.feedback.reports.recalibration import Recalibrations
from app.feedback.reports.report import Reports
from app.feedback.reviews.service import Reviews
from app.serving.indexes.indexer import index_predictions
from app.serving.indexes.tables import INDEXES
from app.serving.predictions.pipeline import Pipeline
from app.serving.predictions.reader import Reader
from app.serving.predictors.service import Predictors
from app.settings import Settings
from app.storage.backlog import Backlog
from app.storage.changes import Changes
from app.storage.engine import Database
from app.storage.failures import Unavailable
from app.storage.idempotency import forget_old
from app.storage.periodic import every
from app.storage.room import keep_reserve
from app.storage.wiping import wipe

UPKEEP_SECONDS = 1


class Services:
    def __init__(self, settings: Settings, serving: bool = False) -> None:
        self.settings = settings
        self.database = database = Database(settings, serving)
        steps = index_predictions, index_feedback, partial(forget_old, settings.idempotency_hours)
        self.backlog = Backlog(database, INDEXES, steps, weigh)
        changes = Changes(database)
        self.calibrations = Calibrations(database, settings)
        self.predictors = Predictors(database, changes, self.calibrations)
        self.retention = Retention(database, self.backlog)
        self.projects = Projects(database, self.retention.count_older)
        self.keys = Keys(database, changes, self.projects)
        self.reader = Reader(database, self.calibrations, self.predictors)
        self.pipeline = Pipeline(
            database,
            changes,
            self.keys,
            self.calibrations,
            self.predictors,
            self.reader,
            settings.limit("max_predict_bytes"),
        )
        self.search = Search(database, self.backlog, self.reader)
        self.audit = Audit(database, self.calibrations, self.reader, self.search)
        self.comparisons = Comparisons(database, settings)
        self.reviews = Reviews(database, self.reader)
        shared = database, self.backlog, self.calibrations, self.predictors
        self.outcomes = Outcomes(*shared, self.reader, settings)
        self.reports = Reports(*shared)
        self.recalibrations = Recalibrations(*shared, self.reader, settings)
        self.overview = Overview(database, changes, self.predictors, self.reports)
        self.verifier = Verifier(database, self.calibrations, self.reader)
        self.archiver = Archiver(database, self.backlog, self.reader, self.audit)
        self.erasures = Erasures(database, self.backlog)
        self.calibrations.guards.append(self.comparisons.refuse_development_data)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Does a server's background work for as long as the block lasts."""

        def keep_up() -> None:
            for chore in (
                partial(wipe, self.database),
                partial(keep_reserve, self.database),
                self.retention.expire,
            ):
                with suppress(Unavailable):  # The database has logged it, and the next round tries again.
                    chore()

        with self.database.watching(), self.backlog.running(), every(UPKEEP_SECONDS, keep_up):
            yield
