"""The ASGI application."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from app.audit import routes as audit
from app.calibrations import routes as calibrations
from app.comparisons import routes as comparisons
from app.errors import Refusal
from app.monitoring import routes as monitoring
from app.outcomes import routes as outcomes
from app.planning import routes as planning
from app.predictions import routes as predictions
from app.predictions.endpoint import PATH, PredictEndpoint
from app.predictors import routes as predictors
from app.reviews import routes as reviews
from app.services import Services
from app.settings import Settings
from app.web import health, loopback, openapi
from app.web.access import Access
from app.web.problems import MethodNotAllowed, problem


class Application:
    """Sends predictions to their own endpoint, and everything else to FastAPI."""

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self._local_only = settings.admin_key is None
        self.services = services = Services(settings)
        access = Access(settings)
        self._predict = PredictEndpoint(services.predictions, access, settings)

        self.api = api = FastAPIOffline(
            title="Coverset",
            version=version("coverset"),
            description="Conformal prediction sets and intervals, with a durable record of every answer.",
            redoc_url=None,
            swagger_ui_parameters={"validatorUrl": None},
            lifespan=self._lifespan,
            redirect_slashes=False,
        )
        api.state.access = access
        for router in (
            calibrations.router(services.calibrations, settings),
            predictors.router(services.predictors),
            planning.router(settings),
            comparisons.router(services.comparisons, settings),
            outcomes.router(services.outcomes, settings),
            monitoring.router(services.reports, services.recalibrations),
            reviews.router(services.reviews),
            audit.router(services.audit),
            health.router(services.database),
        ):
            api.router.routes.extend(router.routes)
        for kind in (Refusal, RequestValidationError, HTTPException, Exception):
            api.add_exception_handler(kind, _refuse)
        api.openapi = cache(lambda: openapi.document(api, predictions.description().routes))  # type: ignore[method-assign]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            if self._local_only and (refusal := loopback.turn_away(scope)):
                return await problem(refusal)(scope, receive, send)
            if match := PATH.fullmatch(scope["path"]):
                return await self._predict(match[1], scope, receive, send)
        return await self.api(scope, receive, send)

    @asynccontextmanager
    async def _lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        # Requests make many short-lived objects and few cycles; by default the collector would walk all
        # of the imported modules again and again.
        gc.freeze()
        gc.set_threshold(50_000, 10, 10)
        with self.services.backlog.running(), self._predict.running():
            yield
        self.services.database.close()


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        # Starlette's own 405 names the methods of only the first route that has the path.
        routes = [route for route in request.app.routes if route.matches(request.scope)[0] is Match.PARTIAL]
        if allowed := sorted({method for route in routes for method in route.methods}):
            return problem(MethodNotAllowed(", ".join(allowed)))
        return problem(Refusal("not_found", "There is nothing at this path. /docs lists what there is."))
    return problem(error)
