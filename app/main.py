"""The ASGI application."""

import gc
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from anyio import CapacityLimiter
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Match
from starlette.types import Receive, Scope, Send

from app.access import routes as keys
from app.access.authentication import Access
from app.audit import routes as audit
from app.audit.erasure import routes as erasure
from app.audit.search.schemas import QueuedRecord
from app.calibrating.backtests import routes as backtests
from app.calibrating.calibrations import routes as calibrations
from app.calibrating.comparisons import routes as comparisons
from app.calibrating.planning import routes as planning
from app.console import routes as console
from app.console.routing import visitor, wrong_address
from app.errors import Refusal
from app.feedback import metrics as scraping
from app.feedback.alarms import routes as alarms
from app.feedback.outcomes import routes as outcomes
from app.feedback.outcomes.endpoint import OutcomeEndpoint
from app.feedback.reports import routes as reports
from app.feedback.reviews import routes as reviews
from app.feedback.webhooks import routes as webhooks
from app.serving.adjustments import routes as adjustments
from app.serving.open_inference import routes as open_inference
from app.serving.predictions import routes as predictions
from app.serving.predictions.endpoint import PredictEndpoint
from app.serving.predictions.pipeline import WRITTEN_TABLES
from app.serving.predictors import routes as predictors
from app.settings import Settings
from app.storage.patience import arrival
from app.telemetry.exchange import Exchange, Journal
from app.telemetry.logs import RequestLog
from app.telemetry.metrics import Metrics
from app.web import health, loopback, openapi, root_path
from app.web.admission import Admission
from app.web.bodies import forget_body
from app.web.problems import MethodNotAllowed, problem
from app.wiring import Services

MAX_OTHER_REQUESTS = 1024
HEAVY_AT_ONCE = 3
PREDICT_DOORS = (predictions.DOOR, open_inference.DOOR)
DOORS = (*PREDICT_DOORS, outcomes.DOOR)


class Application:
    """Sends predictions and outcomes to their own endpoints, and everything else to FastAPI."""

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self._local_only = settings.admin_key is None
        self.services = services = Services(settings, serving=True)
        access = Access(services.keys, services.projects, settings)
        self._admission = Admission(MAX_OTHER_REQUESTS, settings.max_file_bytes)
        metrics = Metrics()
        self._journal = Journal(metrics, RequestLog() if settings.log_requests else None)
        services.pipeline.on_commit = metrics.commit
        self._predict = PredictEndpoint(services.pipeline, access, settings)
        heavy_work = CapacityLimiter(HEAVY_AT_ONCE)
        label = OutcomeEndpoint(
            services.outcomes, services.keys, access, settings, self._admission, heavy_work
        )
        endpoints: list[Any] = [*(partial(self._predict, door) for door in PREDICT_DOORS), label]
        self._doors = list(zip(DOORS, endpoints, strict=True))

        self.api = api = FastAPIOffline(
            title="Coverset",
            version=version("coverset"),
            redoc_url=None,
            swagger_ui_parameters={"validatorUrl": None},
            lifespan=self._lifespan,
            redirect_slashes=False,
        )
        api.state.access, api.state.database = access, services.database
        api.state.heavy_work = heavy_work
        readiness = health.Readiness(services.database, WRITTEN_TABLES)
        for router in (
            calibrations.router(services.calibrations, services.inspection, settings),
            predictors.router(services.predictors, services.previews),
            adjustments.router(services.adjustments),
            backtests.router(settings),
            planning.router(settings),
            comparisons.router(services.comparisons, settings),
            reports.router(services.reports, services.recalibrations, services.calibrations),
            alarms.router(services.alarms),
            webhooks.router(services.webhooks),
            reviews.router(services.reviews, services.audit.queue, QueuedRecord),
            audit.router(services.audit, services.database, visitor("audit")),
            erasure.router(services.erasures),
            keys.router(services.keys),
            keys.projects_router(services.projects),
            scraping.router(self._journal, services.database, services.overview),
            health.router(readiness),
            open_inference.router(services.predictors, services.calibrations, readiness),
        ):
            api.router.routes.extend(router.routes)
        console.install(api, services, access)
        self._root_path = root_path.install(api, settings.root_path, *(door.path for door in DOORS))
        for kind in (Refusal, RequestValidationError, HTTPException, Exception):
            api.add_exception_handler(kind, _refuse)
        api.openapi = cache(lambda: openapi.document(api, _described_doors()))  # type: ignore[method-assign]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.api(scope, receive, send)
        if self._root_path:
            scope["path"] = self._root_path.remove(scope["path"])
        arrival.set(time.monotonic())
        headers = dict(scope["headers"])
        exchange, path = Exchange(headers, send), scope["path"]
        for door, endpoint in self._doors:  # noqa: B007
            if match := door.path.fullmatch(path):
                break
        try:
            if self._local_only and (refusal := loopback.turn_away(scope, headers)):
                raise refusal
            if match:
                if scope["method"] != "POST":
                    raise MethodNotAllowed("POST")
                return await exchange.reply(scope, *await endpoint(match, scope, headers, receive))
            if path in health.PATHS:
                return await self.api(scope, receive, exchange.send)
            with self._admission.place(scope, receive) as counted:
                return await self.api(scope, counted, exchange.send)
        except Exception as error:
            if exchange.status:
                raise  # The reply has begun; all that is left is to break the connection.
            return await problem(error, path)(scope, receive, exchange.send)
        finally:
            forget_body(scope)
            route = door.route if match else getattr(scope.get("route"), "path", "(other)")
            self._journal.add(exchange.finish(scope["method"], route))

    @asynccontextmanager
    async def _lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        # Requests make many short-lived objects and few cycles; by default the collector would walk all
        # of the imported modules again and again.
        gc.freeze()
        gc.set_threshold(50_000, 10, 10)
        # A commit needs the GIL for an instant, several times over; by default it may wait 5 ms for each.
        sys.setswitchinterval(0.0005)
        with (
            self._journal.running(),
            self.services.running(),
            self._predict.small_lane.running(),
            self._predict.large_lane.running(),
        ):
            yield
        self.services.database.close()


def _described_doors() -> list[BaseRoute]:
    return [*predictions.description().routes, *outcomes.description().routes]


async def _refuse(request: Request, error: Exception) -> Response:
    root = root_path.root_of(request)
    path = request.scope["path"].removeprefix(root)
    if isinstance(error, HTTPException):
        if "text/html" in request.headers.get("accept", "") and not path.startswith(("/v1/", "/v2/")):
            return wrong_address(request)
        # Starlette's own 405 names the methods of only the first route that has the path.
        routes = [route for route in request.app.routes if route.matches(request.scope)[0] is Match.PARTIAL]
        if allowed := sorted({method for route in routes for method in getattr(route, "methods", ())}):
            error = MethodNotAllowed(", ".join(allowed))
        else:
            error = Refusal("not_found", f"There is nothing at this path. {root}/docs lists what there is.")
    return problem(error, path)
