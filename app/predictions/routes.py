"""The predict route's entry in the OpenAPI document. `endpoint` serves it."""

from typing import Annotated

from fastapi import APIRouter, Header

from app.inputs.rows import row_type
from app.predictions.endpoint import ROUTE
from app.predictions.idempotency import MAX_KEY_BYTES
from app.predictions.schemas import PredictReply, request_type
from app.web.access import needs
from app.web.openapi import takes_rows
from app.web.routing import new_router

_RETRY = "A retry with the same key and body gets the first reply, and stores nothing."


def description() -> APIRouter:
    routes = new_router("Predicting")

    @routes.post(
        ROUTE,
        response_model=PredictReply,
        dependencies=[needs("predict")],
        openapi_extra=takes_rows(request_type(None), bare_file=True, items=list[row_type(labelled=False)]),  # type: ignore[misc]
    )
    def predict(
        name: str,
        idempotency_key: Annotated[
            str | None, Header(min_length=1, max_length=MAX_KEY_BYTES, description=_RETRY)
        ] = None,
    ) -> None:
        """A set or an interval for each item, and the policy's action. Sent once it is durably recorded."""

    return routes
