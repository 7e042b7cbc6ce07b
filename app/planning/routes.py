from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.planning import service
from app.planning.schemas import Plan, PlanQuery
from app.web.access import needs
from app.web.replies import reply
from app.web.routing import new_router


def router() -> APIRouter:
    routes = new_router("Before calibrating")

    @routes.get("/v1/plan", response_model=Plan, dependencies=[needs()])
    def plan(query: Annotated[PlanQuery, Query()]) -> Response:
        """What n examples would give, or how many are needed."""
        return reply(service.plan(query))

    return routes
