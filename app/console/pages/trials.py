"""The pages that try things before calibrating: comparisons of scores, and backtests."""

from fastapi import APIRouter, Request, Response

from app.calibrating.backtests import service as backtests
from app.calibrating.calibrations.schemas import CalibrationQuery
from app.calibrating.comparisons.schemas import ComparisonView
from app.console.rendering import redirect, render
from app.console.routing import Calibrator, Listed, Reader, pages
from app.console.uploads import FileForm
from app.inputs.files.selection import FIELDS
from app.inputs.request_body import RequestBody
from app.storage.idempotency import Attempt
from app.wiring import Services


def _best(comparison: ComparisonView) -> list[bool]:
    """Marks the results that accept the most, or else those with the smallest answers."""
    costs = [
        -result["accepted_share"]
        if "accepted_share" in result
        else float(result.get("mean_size", result.get("mean_width", 0)))
        for result in comparison["results"]
    ]
    return [cost == min(costs) < max(costs) for cost in costs]


def router(services: Services) -> APIRouter:
    routes = pages()
    comparing, backtesting = (FileForm(name, FIELDS, services.settings) for name in ("compare", "backtest"))

    @routes.get("/console/comparisons")
    def comparison_list(caller: Reader, request: Request, paging: Listed) -> Response:
        page = services.comparisons.find(caller, CalibrationQuery(**dict(paging)))
        return render(request, "comparisons", page=page)

    @routes.get("/console/comparisons/new")
    def comparison_form(request: Request, _: Calibrator) -> Response:
        return comparing.page(request, {})

    @routes.post("/console/comparisons/new")
    async def compare(request: Request, caller: Calibrator) -> Response:
        def run(sent: RequestBody, _: dict[str, str]) -> Response:
            return redirect(
                f"/console/comparisons/{services.comparisons.create(caller, sent, Attempt())['id']}"
            )

        return await comparing.take(request, run)

    @routes.get("/console/comparisons/{id}")
    def comparison_page(caller: Reader, request: Request, id: str) -> Response:
        comparison = services.comparisons.get(caller, id)
        return render(request, "comparison", comparison=comparison, is_best=_best(comparison))

    @routes.get("/console/backtest")
    def backtest_form(request: Request, _: Calibrator) -> Response:
        return backtesting.page(request, {})

    @routes.post("/console/backtest")
    async def backtest(request: Request, _: Calibrator) -> Response:
        def run(sent: RequestBody, form: dict[str, str]) -> Response:
            return backtesting.page(request, form, result=backtests.run(sent, services.settings))

        return await backtesting.take(request, run)

    return routes
