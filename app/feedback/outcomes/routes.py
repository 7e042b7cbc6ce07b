"""The route that takes the true labels of predictions."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Request, Response

from app.access.authentication import needs
from app.access.callers import Caller
from app.access.retries import Once
from app.feedback.outcomes.schemas import Outcome, OutcomeFields, Recorded
from app.feedback.outcomes.service import Outcomes
from app.settings import Settings
from app.web.bodies import read_rows, work_on
from app.web.openapi import takes_rows
from app.web.routing import new_router, reply


def router(outcomes: Outcomes, settings: Settings) -> APIRouter:
    routes = new_router("After predicting")

    @routes.post(
        "/v1/predictors/{name}/outcomes",
        response_model=Recorded,
        openapi_extra=takes_rows(OutcomeFields, bare_file=True, outcomes=list[Outcome]),
    )
    async def record_outcomes(
        name: str, request: Request, caller: Annotated[Caller, needs("predict")], once: Once
    ) -> Response:
        """True labels, in any order and any number of times. Another label supersedes the first."""
        sent = await read_rows(request, settings, bare_file=True)
        record = partial(outcomes.record, caller, name, sent)
        # The first attempt's receipt is its whole reply.
        return await work_on(request, sent, lambda: reply(once(caller, record, lambda receipt: receipt)))

    return routes
