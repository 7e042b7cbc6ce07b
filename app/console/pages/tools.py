"""The planner and the probability lab, which use no stored data."""

from typing import Any

from fastapi import APIRouter, Request, Response

from app.calibrating.planning import lab
from app.calibrating.planning.service import PlanQuery, plan
from app.console import formats, typed
from app.console.rendering import HEADERS, render
from app.console.routing import filled, pages, visitor
from app.errors import Refusal, invalid_field
from app.inputs import documents
from app.web.routing import reply

ANYONE = [visitor()]
_FIRST_PLAN = {"alpha": "0.1", "n": "500"}
_FIRST_SEARCH = {"tolerance": "0.02", "confidence": "0.9"}


def router() -> APIRouter:
    routes = pages()

    @routes.get("/console/planner", dependencies=ANYONE)
    def planner(request: Request) -> Response:
        asked = {n: text for n, text in filled(request.query_params).items() if n in PlanQuery.model_fields}
        form = _FIRST_PLAN | _FIRST_SEARCH | asked
        try:
            fields = {
                n: (typed.count if n == "n" else typed.share)(n, t) for n, t in (asked or _FIRST_PLAN).items()
            }
            return render(request, "planner", form=form, plan=plan(documents.validate(PlanQuery, fields)))
        except Refusal as refusal:
            return render(request, "planner", form=form, plan=None, error=refusal)

    @routes.get("/lab", dependencies=ANYONE)
    def lab_page(request: Request) -> Response:
        return render(request, "lab")

    @routes.get("/lab/figures", dependencies=ANYONE)
    def lab_figures(p: str = "", n: str = "") -> Response:
        """Gives the lab's script the exact figures for what was typed, and those that it shows as text."""
        if not 0 <= (chance := typed.share("p", p)) <= 1:
            raise invalid_field("p", "must lie between 0 and 1, such as 0.1 or 10%")
        if not 1 <= (trials := typed.count("n", n)) <= lab.MAX_TRIALS:
            raise invalid_field("n", f"must lie between 1 and {lab.MAX_TRIALS:,}")
        query = lab.LabQuery(p=float(chance), n=trials)
        none = lab.chance_of_none(query)
        shown: dict[str, Any] = {
            "expected": formats.exact(float(chance * trials)),
            "none": "almost 1" if none == 1 and chance else formats.chance(none),
            "asked": f"for p = {formats.exact(query.p)} and n = {trials:,}",
        }
        return reply({**lab.errors(query), "shown": shown}, headers=HEADERS)

    return routes
