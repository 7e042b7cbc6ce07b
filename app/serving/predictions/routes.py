"""The predict route's entry in the OpenAPI document. `endpoint` serves it."""

from fastapi import APIRouter

from app.access.retries import IdempotencyKey
from app.access.scopes import needs
from app.inputs.rows import row_type
from app.serving.predictions.endpoint import ROUTE
from app.serving.predictions.schemas import PredictReply, request_type
from app.web.openapi import takes_rows
from app.web.routing import new_router


def description() -> APIRouter:
    routes = new_router("Predicting")

    @routes.post(
        ROUTE,
        response_model=PredictReply,
        dependencies=[needs("predict")],
        openapi_extra=takes_rows(request_type(None), bare_file=True, items=list[row_type(labelled=False)]),  # type: ignore[misc]
    )
    def predict(name: str, idempotency_key: IdempotencyKey = None) -> None:
        """A set or an interval for each item, and the policy's action. Sent once it is durably recorded."""

    return routes
