"""The predict route's entry in the OpenAPI document. `endpoint` serves it."""

from fastapi import APIRouter

from app.inputs.rows import row_type
from app.predictions.schemas import PredictReply, PredictRequest
from app.web.access import needs
from app.web.openapi import takes_rows
from app.web.routing import new_router


def description() -> APIRouter:
    routes = new_router("Predicting")

    @routes.post(
        "/v1/predictors/{name}/predict",
        response_model=PredictReply,
        dependencies=[needs("predict")],
        openapi_extra=takes_rows(PredictRequest, bare_file=True, items=list[row_type(labelled=False)]),  # type: ignore[misc]
    )
    def predict(name: str) -> None:
        """A set or an interval for each item, and the policy's action. Sent once it is durably recorded."""

    return routes
