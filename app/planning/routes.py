from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.planning import service, splits
from app.planning.schemas import Plan, PlanQuery, SplitFields, Splits
from app.settings import Settings
from app.web.access import needs
from app.web.bodies import read_json
from app.web.openapi import takes_json
from app.web.replies import reply
from app.web.routing import new_router


def router(settings: Settings) -> APIRouter:
    routes = new_router("Before calibrating")

    @routes.get("/v1/plan", response_model=Plan, dependencies=[needs()])
    def plan(query: Annotated[PlanQuery, Query()]) -> Response:
        """What n examples would give, or how many are needed."""
        return reply(service.plan(query))

    @routes.post(
        "/v1/splits",
        response_model=Splits,
        dependencies=[needs()],
        openapi_extra=takes_json(SplitFields, units=splits.UNITS),
    )
    async def split(request: Request) -> Response:
        """A part for each unit. It stays the same when more units are added later."""
        body = await read_json(request, settings.limit("max_calibration_bytes"))
        limit = settings.limit("max_examples")._replace(what="units")
        return await run_in_threadpool(lambda: reply(splits.split(body, limit)))

    return routes
