"""GET /metrics, with gauges that are read from the database and so agree across workers and replicas."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from fastapi.requests import HTTPConnection
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from app.access.authentication import Needs, Scrape
from app.access.callers import Caller
from app.feedback.reports.overview import Overview
from app.storage.engine import Database
from app.storage.failures import Unavailable
from app.storage.record_keys import KEYS_A_SECOND
from app.telemetry.exchange import Journal
from app.telemetry.metrics import project_label
from app.web.routing import new_router

_OLDEST_UNINDEXED = (
    "SELECT created_at FROM seals WHERE number > (SELECT coalesce(max(seal), 0) FROM index_progress "
    "WHERE seal <= (SELECT max(number) FROM seals)) ORDER BY number LIMIT 1"
)
_BY_MODEL = {
    "coverage": "Observed coverage of the calibration in service.",
    "coverage_lower": "The lower end of its 95% interval.",
    "coverage_upper": "The upper end of its 95% interval.",
    "coverage_target": "1 - alpha.",
    "labelled_predictions": "Predictions of that calibration that have an outcome.",
    "drift_alarm": "1 while the model has an open alarm.",
    "drift_evidence": "From 0 to 1, where the alarm fires.",
    "last_outcome_timestamp_seconds": "When the model last got a new or corrected label.",
}


class Gauges(Collector):
    def __init__(self, database: Database, overview: Overview, scrape: Scrape) -> None:
        self._database, self._overview, self._scrape = database, overview, scrape

    def collect(self) -> Iterator[GaugeMetricFamily]:
        is_up = False
        # The counters matter most while the database is down, so the scrape must not fail with it.
        if caller := self._scrape.caller:
            with suppress(Unavailable):
                waiting = self._database.scalar("SELECT coalesce(sum(records), 0) FROM pending")
                is_up = True
                if not project_label(caller.project):
                    yield from self._backlog(waiting)
                yield from self._coverage(caller)
        yield GaugeMetricFamily("coverset_database_up", "Whether the database answered this scrape.", is_up)

    def _backlog(self, waiting: int) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily("coverset_unsealed_records", "Records not yet sealed.", waiting)
        oldest = self._database.scalar(_OLDEST_UNINDEXED)
        lag = (datetime.now(UTC) - datetime.fromisoformat(oldest)).total_seconds() if oldest else 0
        yield GaugeMetricFamily("coverset_index_lag_seconds", "Age of the oldest unindexed seal.", lag)

    def _coverage(self, caller: Caller) -> Iterator[GaugeMetricFamily]:
        project = project_label(caller.project)
        labels = [*project, "predictor", "model_version"]
        gauges = {
            name: GaugeMetricFamily(f"coverset_{name}", text, labels=labels)
            for name, text in _BY_MODEL.items()
        }
        for model in self._overview.in_service(caller):
            values = {
                "coverage_target": model.target,
                "labelled_predictions": model.labelled,
                "drift_alarm": model.has_open_alarm,
                "drift_evidence": model.evidence,
                "last_outcome_timestamp_seconds": model.last_outcome / KEYS_A_SECOND or None,
            }
            if coverage := model.coverage:
                values |= {"coverage": coverage["estimate"], "coverage_lower": coverage["lower"]}
                values["coverage_upper"] = coverage["upper"]
            own = [*project.values(), model.revision.predictor, model.revision.model_version]
            for name, value in values.items():
                if value is not None:
                    gauges[name].add_metric(own, float(value))
        yield from gauges.values()


class _Scraper(Needs):
    async def __call__(self, request: HTTPConnection) -> Any:
        headers = dict(request.scope["headers"])
        return await request.app.state.access.authorize_scrape(headers, self.any_of)


def router(journal: Journal, database: Database, overview: Overview) -> APIRouter:
    routes = new_router("Health")

    @routes.get("/metrics", response_class=PlainTextResponse)
    def get_metrics(scrape: Annotated[Scrape, Depends(_Scraper(("audit",)))]) -> Response:
        """For Prometheus; the sum over this server's workers."""
        text = journal.scrape(scrape.project) + generate_latest(Gauges(database, overview, scrape))
        return Response(text, media_type="text/plain; version=0.0.4")

    return routes
