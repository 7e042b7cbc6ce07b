"""The planner and the probability lab, which use no stored data."""

from fastapi import APIRouter, Request, Response

from app.calibrating.planning import lab
from app.calibrating.planning.service import PlanQuery, plan
from app.console.rendering import render
from app.console.routing import filled, pages, visitor
from app.errors import Refusal
from app.inputs import documents

ANYONE = [visitor()]
_FIRST_PLAN = {"alpha": "0.1", "n": "500"}
_FIRST_SEARCH = {"tolerance": "0.02", "confidence": "0.9"}


def router() -> APIRouter:
    routes = pages()

    @routes.get("/console/planner", dependencies=ANYONE)
    def planner(request: Request) -> Response:
        asked = filled(request.query_params) or _FIRST_PLAN
        form = _FIRST_PLAN | _FIRST_SEARCH | asked
        try:
            return render(request, "planner", form=form, plan=plan(documents.validate(PlanQuery, asked)))
        except Refusal as refusal:
            return render(request, "planner", form=form, plan=None, error=refusal)

    @routes.get("/lab", dependencies=ANYONE)
    def lab_page(request: Request) -> Response:
        return render(request, "lab", max_trials=lab.MAX_TRIALS)

    return routes
