"""The routes that make and read comparisons of scores."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.access.authentication import Calibrator, CalibratorOrAuditor
from app.access.retries import Once
from app.calibrating.calibrations.routes import EXAMPLES
from app.calibrating.calibrations.schemas import CalibrationQuery
from app.calibrating.comparisons.schemas import ComparisonView, NewComparison
from app.calibrating.comparisons.service import Comparisons
from app.settings import Settings
from app.storage.paging import Page
from app.web.bodies import read_rows, work_on
from app.web.openapi import takes_rows
from app.web.routing import new_router, reply


def router(comparisons: Comparisons, settings: Settings) -> APIRouter:
    routes = new_router("Before calibrating")

    @routes.post(
        "/v1/comparisons",
        status_code=201,
        response_model=ComparisonView,
        openapi_extra=takes_rows(NewComparison, examples=EXAMPLES),
    )
    async def create_comparison(request: Request, caller: Calibrator, once: Once) -> Response:
        """Tries several scores on development data, which can then no longer calibrate this model."""
        sent = await read_rows(request, settings)
        create = partial(comparisons.create, caller, sent)
        comparison = await work_on(
            request,
            sent,
            lambda: once(caller, create, lambda receipt: comparisons.get(caller, receipt["id"])),
        )
        return reply(comparison, 201, {"Location": f"/v1/comparisons/{comparison['id']}"})

    @routes.get("/v1/comparisons", response_model=Page[ComparisonView])
    def list_comparisons(
        caller: CalibratorOrAuditor, query: Annotated[CalibrationQuery, Query()]
    ) -> Response:
        return reply(comparisons.find(caller, query))

    @routes.get("/v1/comparisons/{id}", response_model=ComparisonView)
    def get_comparison(caller: CalibratorOrAuditor, id: str) -> Response:
        return reply(comparisons.get(caller, id))

    return routes
