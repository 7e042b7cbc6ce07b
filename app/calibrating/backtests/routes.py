"""The route that runs a backtest."""

from fastapi import APIRouter, Request, Response

from app.access.authentication import Calibrator
from app.calibrating.backtests import service
from app.calibrating.backtests.schemas import Backtest, NewBacktest
from app.calibrating.calibrations.routes import EXAMPLES
from app.settings import Settings
from app.web.bodies import read_rows, work_on
from app.web.openapi import takes_rows
from app.web.routing import new_router, reply


def router(settings: Settings) -> APIRouter:
    routes = new_router("Before calibrating")

    @routes.post(
        "/v1/backtests", response_model=Backtest, openapi_extra=takes_rows(NewBacktest, examples=EXAMPLES)
    )
    async def run_backtest(request: Request, _: Calibrator) -> Response:
        """Tries a fixed and an adaptive threshold on examples in time order. It stores nothing."""
        sent = await read_rows(request, settings)
        return reply(await work_on(request, sent, lambda: service.run(sent, settings)))

    return routes
