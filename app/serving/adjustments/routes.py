"""The route that lists an adaptive predictor's adjustments."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.access.authentication import Auditor
from app.serving.adjustments.schemas import AdjustmentQuery, AdjustmentView
from app.serving.adjustments.service import Adjustments
from app.storage.paging import Page
from app.web.routing import new_router, reply


def router(adjustments: Adjustments) -> APIRouter:
    routes = new_router("Predictors")

    @routes.get("/v1/predictors/{name}/adjustments", response_model=Page[AdjustmentView])
    def list_adjustments(caller: Auditor, name: str, query: Annotated[AdjustmentQuery, Query()]) -> Response:
        """What each upload of outcomes did to the thresholds, newest first."""
        return reply(adjustments.find(caller, name, query))

    return routes
