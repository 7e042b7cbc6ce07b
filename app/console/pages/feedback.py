"""The pages that upload outcomes, and that make a calibration from them."""

from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from app.access.callers import Caller
from app.console import typed
from app.console.pages.calibrations import made
from app.console.rendering import render
from app.console.routing import Calibrator, Form, filled, pages, visitor
from app.console.uploads import FileForm
from app.errors import Refusal
from app.feedback.outcomes.uploads import FIELDS
from app.feedback.reports.schemas import Recalibration
from app.inputs import documents
from app.inputs.request_body import RequestBody
from app.storage.idempotency import Attempt
from app.wiring import Services

Labeller = Annotated[Caller, visitor("predict")]


def router(services: Services) -> APIRouter:
    routes, upload = pages(), FileForm("outcomes", FIELDS, services.settings)

    @routes.get("/console/outcomes")
    def outcomes_form(request: Request, _: Labeller) -> Response:
        return upload.page(request, request.query_params)

    @routes.post("/console/outcomes")
    async def upload_outcomes(request: Request, caller: Labeller) -> Response:
        def record(sent: RequestBody, form: dict[str, str]) -> Response:
            result = services.outcomes.record(caller, form.get("predictor", ""), sent, Attempt())
            return upload.page(request, form, result=result)

        return await upload.take(request, record)

    def recalibration(
        request: Request, caller: Caller, name: str, form: dict[str, str], error: Refusal | None = None
    ) -> Response:
        models = list(services.predictors.get(caller, name).latest)
        return render(request, "recalibrate", error, name=name, models=models, form=form)

    @routes.get("/console/predictors/{name}/recalibrate")
    def recalibration_form(request: Request, caller: Calibrator, name: str) -> Response:
        return recalibration(request, caller, name, filled(request.query_params))

    @routes.post("/console/predictors/{name}/recalibrate")
    def recalibrate(request: Request, caller: Calibrator, name: str, sent: Form) -> Response:
        form = filled(sent)
        try:
            fields: dict[str, Any] = {
                n: form[n] for n in ("model_version", "per_unit", "description") if n in form
            }
            fields |= typed.window(form) | {"assume_missing_at_random": "assume_missing_at_random" in form}
            wanted = documents.validate(Recalibration, fields)
            return made(*services.recalibrations.create(caller, name, wanted, Attempt()), name)
        except Refusal as refusal:
            return recalibration(request, caller, name, form, refusal)

    return routes
