"""The services, wired together once for the server and the commands alike."""

from functools import partial

from app.audit.search import Search
from app.audit.service import Audit
from app.calibrations.service import Calibrations
from app.comparisons.service import Comparisons
from app.db.backlog import Backlog
from app.db.engine import Database
from app.db.idempotency import forget_old
from app.integrity.archive import Archiver
from app.integrity.chain import seal
from app.integrity.service import Verifier
from app.keys.service import Keys
from app.lookups.indexer import index_predictions
from app.monitoring.overview import Overview
from app.monitoring.recalibration import Recalibrations
from app.monitoring.report import Reports
from app.outcomes.indexer import index_outcomes
from app.outcomes.service import Outcomes
from app.predictions.reader import Reader
from app.predictions.service import Predictions
from app.predictors.service import Predictors
from app.reviews.indexer import index_reviews
from app.reviews.service import Reviews
from app.settings import Settings


class Services:
    def __init__(self, settings: Settings, serving: bool = False) -> None:
        self.settings = settings
        self.database = database = Database(settings, serving)
        self.backlog = Backlog(database)
        self.calibrations = Calibrations(database, settings)
        self.predictors = Predictors(database, self.calibrations)
        self.keys = Keys(database)
        self.reader = Reader(database, self.calibrations, self.predictors)
        self.predictions = Predictions(
            database, self.calibrations, self.predictors, self.reader, self.keys, settings
        )
        self.search = Search(database, self.backlog, self.reader)
        self.audit = Audit(database, self.calibrations, self.reader, self.search)
        self.comparisons = Comparisons(database, settings)
        self.reviews = Reviews(database, self.reader)
        shared = database, self.backlog, self.calibrations, self.predictors
        self.outcomes = Outcomes(*shared, self.reader, settings)
        self.reports = Reports(*shared)
        self.recalibrations = Recalibrations(*shared, self.reader, settings)
        self.overview = Overview(database, self.predictors, self.reports)
        self.verifier = Verifier(database, self.calibrations, self.reader)
        self.archiver = Archiver(database, self.backlog, self.reader, self.audit)
        self.calibrations.guards.append(self.comparisons.refuse_development_data)
        self.backlog.steps += [
            seal,
            index_predictions,
            index_outcomes,
            index_reviews,
            partial(forget_old, settings.idempotency_hours),
        ]
