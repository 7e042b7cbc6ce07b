"""The routes that change, read and retire predictors."""

from functools import partial
from typing import Annotated, Protocol

from fastapi import APIRouter, Header, Path, Query, Response

from app.access.authentication import Calibrator, CalibratorOrAuditor
from app.access.callers import Caller
from app.access.retries import Once
from app.calibrating.calibrations.schemas import Notice
from app.inputs.fields import NAME_PATTERN, Name
from app.serving.predictors.schemas import PredictorChange, PredictorView, Preview, RevisionView
from app.serving.predictors.service import Predictors, Proposal
from app.storage.idempotency import Attempt, Receipt
from app.storage.paging import Page, Paging
from app.web.bodies import json_body
from app.web.openapi import takes_json
from app.web.routing import new_router, reply

IfMatch = Annotated[str | None, Header(description="The `ETag` that was read; 412 if it has changed since.")]


class Foresight(Protocol):
    """See `serving/previews.py`, which reads predictions and so lies above this package."""

    def preview(self, caller: Caller, proposal: Proposal) -> Preview: ...

    def warnings(self, caller: Caller, proposal: Proposal) -> list[Notice]: ...


def router(predictors: Predictors, foresight: Foresight) -> APIRouter:
    routes = new_router("Predictors")

    @routes.put(
        "/v1/predictors/{name}",
        response_model=PredictorView | Preview,
        responses={201: {"model": PredictorView, "description": "The name is new."}},
        openapi_extra=takes_json(PredictorChange),
    )
    def put_predictor(
        caller: Calibrator,
        name: Annotated[str, Path(pattern=NAME_PATTERN)],
        change: Annotated[PredictorChange, json_body(PredictorChange)],
        once: Once,
        if_match: IfMatch = None,
        dry_run: Annotated[bool, Query(description="Store nothing, and say what would change.")] = False,
    ) -> Response:
        """Appends a revision. Once this is answered, every worker and replica uses it."""
        propose = partial(predictors.propose, caller, name, change, if_match)
        if dry_run:
            return reply(foresight.preview(caller, propose()))

        def put(attempt: Attempt) -> Receipt:
            return predictors.put(
                caller, name, change, if_match, attempt, foresight.warnings(caller, propose())
            )

        receipt = once(caller, put, lambda first: first)
        predictor, view = predictors.published(caller, name, receipt)
        return reply(view, 201 if receipt["is_new"] else 200, {"ETag": predictor.etag})

    @routes.get("/v1/predictors", response_model=Page[PredictorView])
    def list_predictors(caller: CalibratorOrAuditor, paging: Annotated[Paging, Query()]) -> Response:
        return reply(predictors.find(caller, paging))

    @routes.get("/v1/predictors/{name}", response_model=PredictorView)
    def get_predictor(caller: CalibratorOrAuditor, name: str) -> Response:
        predictor = predictors.get(caller, name)
        return reply(predictors.view(predictor), 200, {"ETag": predictor.etag})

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
