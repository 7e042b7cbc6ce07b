"""POST /v1/predictors/{name}/outcomes: its address and its description. `endpoint.py` serves it."""

from fastapi import APIRouter

from app.access.authentication import needs
from app.access.retries import IdempotencyKey
from app.feedback.outcomes.schemas import Outcome, OutcomeFields, Recorded
from app.web.openapi import takes_rows
from app.web.routing import Door, new_router

DOOR = Door("/v1/predictors/{name}/outcomes")


def description() -> APIRouter:
    """The route as the OpenAPI document shows it."""
    routes = new_router("After predicting")
    body = takes_rows(OutcomeFields, bare_file=True, outcomes=list[Outcome])

    @routes.post(DOOR.route, response_model=Recorded, dependencies=[needs("predict")], openapi_extra=body)
    def record_outcomes(name: str, idempotency_key: IdempotencyKey = None) -> None:
        """True labels, in any order and any number of times. Another label supersedes the first."""

    return routes
