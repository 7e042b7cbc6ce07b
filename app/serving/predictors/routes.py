"""The routes that change, read and retire predictors."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Path, Query, Response

from app.access.authentication import Calibrator, CalibratorOrAuditor
from app.access.retries import Once
from app.inputs.fields import NAME_PATTERN, Name
from app.serving.predictors.predictor import Predictor
from app.serving.predictors.schemas import PredictorChange, PredictorView, RevisionView
from app.serving.predictors.service import Predictors
from app.storage.paging import Page, Paging
from app.web.bodies import json_body
from app.web.openapi import takes_json
from app.web.routing import new_router, reply

IfMatch = Annotated[str | None, Header(description="The `ETag` that was read; 412 if it has changed since.")]


def router(predictors: Predictors) -> APIRouter:
    routes = new_router("Predictors")

    def show(predictor: Predictor, status: int = 200) -> Response:
        return reply(predictors.view(predictor), status, {"ETag": predictor.etag})

    @routes.put(
        "/v1/predictors/{name}",
        response_model=PredictorView,
        responses={201: {"model": PredictorView, "description": "The name is new."}},
        openapi_extra=takes_json(PredictorChange),
    )
    def put_predictor(
        caller: Calibrator,
        name: Annotated[str, Path(pattern=NAME_PATTERN)],
        change: Annotated[PredictorChange, json_body(PredictorChange)],
        once: Once,
        if_match: IfMatch = None,
    ) -> Response:
        """Appends a revision. Once this is answered, every worker and replica uses it."""
        put = partial(predictors.put, caller, name, change, if_match)
        predictor, is_new = once(caller, put, partial(predictors.recall, caller, name))
        return show(predictor, 201 if is_new else 200)

    @routes.get("/v1/predictors", response_model=Page[PredictorView])
    def list_predictors(caller: CalibratorOrAuditor, paging: Annotated[Paging, Query()]) -> Response:
        return reply(predictors.find(caller, paging))

    @routes.get("/v1/predictors/{name}", response_model=PredictorView)
    def get_predictor(caller: CalibratorOrAuditor, name: str) -> Response:
        return show(predictors.get(caller, name))

    @routes.get("/v1/predictors/{name}/revisions", response_model=Page[RevisionView])
    def list_revisions(
        caller: CalibratorOrAuditor, name: str, paging: Annotated[Paging, Query()]
    ) -> Response:
        return reply(predictors.history(caller, name, paging))

    @routes.delete("/v1/predictors/{name}", status_code=204)
    def retire_predictor(
        caller: Calibrator, name: str, once: Once, model_version: Name | None = None, if_match: IfMatch = None
    ) -> Response:
        """Stops serving the predictor, or one of its models. Its records stay, and a PUT revives it."""
        once(caller, partial(predictors.retire, caller, name, model_version, if_match), lambda _: None)
        return Response(status_code=204)

    return routes
