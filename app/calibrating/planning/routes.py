"""The routes of the planner, of splits and of the probability lab."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.access.authentication import needs
from app.calibrating.planning import lab, service, splits
from app.settings import Settings
from app.web.bodies import read_json
from app.web.openapi import takes_json
from app.web.routing import new_router, reply


def router(settings: Settings) -> APIRouter:
    routes = new_router("Before calibrating")

    @routes.get("/v1/plan", response_model=service.Plan, dependencies=[needs()])
    def plan(query: Annotated[service.PlanQuery, Query()]) -> Response:
        """What n examples would give, or how many are needed."""
        return reply(service.plan(query))

    @routes.post(
        "/v1/splits",
        response_model=splits.Splits,
        dependencies=[needs()],
        openapi_extra=takes_json(splits.SplitFields, units=splits.UNITS),
    )
    async def split(request: Request) -> Response:
        """A part for each unit. It stays the same when more units are added later."""
        body = await read_json(request, settings.limit("max_calibration_bytes"))
        limit = settings.limit("max_examples")._replace(what="units")
        return await run_in_threadpool(lambda: reply(splits.split(body, limit)))

    lab_routes = new_router("Probability lab")

    @lab_routes.get("/v1/lab/errors", response_model=lab.Errors, dependencies=[needs()])
    def lab_errors(query: Annotated[lab.LabQuery, Query()]) -> Response:
        """Errors among n independent trials. Predictions that share a calibration are not such trials."""
        return reply(lab.errors(query))

    routes.routes += lab_routes.routes
    return routes
