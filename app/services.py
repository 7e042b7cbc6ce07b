"""The services, wired together once for the server and the commands alike."""

from app.audit.search import Search
from app.audit.service import Audit
from app.calibrations.service import Calibrations
from app.db.backlog import Backlog
from app.db.engine import Database
from app.lookups.indexer import index_predictions
from app.predictions.reader import Reader
from app.predictions.service import Predictions
from app.predictors.service import Predictors
from app.settings import Settings


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = database = Database(settings.database_url, settings.database_timeout)
        self.backlog = Backlog(database)
        self.calibrations = Calibrations(database, settings)
        self.predictors = Predictors(database, self.calibrations)
        self.predictions = Predictions(database, self.calibrations, self.predictors, settings)
        self.reader = Reader(database, self.calibrations, self.predictors)
        self.search = Search(database, self.backlog, self.reader)
        self.audit = Audit(self.calibrations, self.reader, self.search)
        self.backlog.steps += [index_predictions]
