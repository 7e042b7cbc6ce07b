"""The services, wired together once for the server and the commands alike."""

from collections.abc import Callable, Iterator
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
from app.calibrating.calibrations.inspection import Inspection
from app.calibrating.calibrations.service import Calibrations
from app.calibrating.comparisons.service import Comparisons
from app.feedback.alarms.infinite import InfiniteThresholds
from app.feedback.alarms.queue import enqueue
from app.feedback.alarms.service import Alarms
from app.feedback.indexer import index_feedback, weigh
from app.feedback.outcomes.service import Outcomes
from app.feedback.reports.overview import Overview
from app.feedback.reports.recalibration import Recalibrations
from app.feedback.reports.report import Reports
from app.feedback.reviews.service import Reviews
from app.feedback.webhooks.events import announce_revision
from app.feedback.webhooks.sender import Sender
from app.feedback.webhooks.service import Webhooks
from app.serving.adjustments.courses import Courses
from app.serving.adjustments.derivation import Derivation
from app.serving.adjustments.service import Adjustments
from app.serving.indexes.indexer import index_predictions
from app.serving.indexes.tables import INDEXES
from app.serving.predictions.pipeline import Pipeline
from app.serving.predictions.reader import Reader
from app.serving.predictors.service import Predictors
from app.serving.previews import Previews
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
ALARM_SECONDS = 0.5


class Services:
    def __init__(self, settings: Settings, serving: bool = False) -> None:
        self.settings = settings
        self.database = database = Database(settings, serving)
        steps = index_predictions, index_feedback, enqueue, partial(forget_old, settings.idempotency_hours)
        self.backlog = Backlog(database, INDEXES, steps, weigh)
        changes = Changes(database)
        self.calibrations = Calibrations(database, settings)
        self.inspection = Inspection(database, self.calibrations)
        self.predictors = Predictors(database, changes, self.calibrations)
        self.alarms = Alarms(database, self.backlog, self.calibrations, self.predictors)
        self.retention = Retention(database, self.backlog, self.alarms.watches)
        self.projects = Projects(database, self.retention.count_older)
        self.keys = Keys(database, changes, self.projects)
        self.reader = Reader(database, self.calibrations, self.predictors)
        self.courses = Courses(database, self.calibrations)
        self.adjustments = Adjustments(database, self.calibrations, self.predictors)
        self.pipeline = Pipeline(
            database,
            changes,
            self.keys,
            self.calibrations,
            self.predictors,
            self.courses,
            self.reader,
            settings.limit("max_predict_bytes"),
        )
        self.search = Search(database, self.backlog, self.reader)
        self.audit = Audit(database, self.calibrations, self.reader, self.search, self.courses)
        self.comparisons = Comparisons(database, settings)
        self.reviews = Reviews(database, self.reader)
        self.previews = Previews(database, self.backlog, self.calibrations, self.reader, self.courses)
        infinite = InfiniteThresholds(self.calibrations, self.predictors, self.alarms.records)
        self.outcomes = Outcomes(
            database,
            self.backlog,
            self.calibrations,
            self.predictors,
            self.reader,
            settings,
            Derivation(self.calibrations),
            infinite.fire,
        )
        shared = database, self.alarms, self.calibrations, self.predictors
        self.reports = Reports(*shared, self.adjustments)
        self.recalibrations = Recalibrations(*shared, self.reader, settings)
        self.overview = Overview(*shared, self.reports)
        self.webhooks = Webhooks(database, settings)
        self.verifier = Verifier(database, self.calibrations, self.reader)
        self.archiver = Archiver(database, self.backlog, self.reader, self.audit, self.alarms.watches)
        self.erasures = Erasures(database, self.backlog)
        self.predictors.on_revision = announce_revision
        self.calibrations.guards.append(self.comparisons.refuse_development_data)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Does a server's background work for as long as the block lasts."""
        database, sender = self.database, Sender(self.database, self.settings)
        upkeep = (
            partial(wipe, database),
            partial(keep_reserve, database),
            self.retention.expire,
            sender.forget_old,
        )
        with (
            database.watching(),
            self.backlog.running(),
            every(UPKEEP_SECONDS, _in_turn(*upkeep)),
            every(ALARM_SECONDS, _in_turn(self.alarms.update)),
            every(ALARM_SECONDS, _in_turn(sender.start_due)),
        ):
            yield


def _in_turn(*chores: Callable[[], object]) -> Callable[[], None]:
    def work() -> None:
        for chore in chores:
            with suppress(Unavailable):  # The database has logged it, and the next round tries again.
                chore()

    return work
