"""The pages that list, show, upload and publish calibrations, and those that show comparisons."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.datastructures import QueryParams

from app.access.callers import Caller
from app.calibrating.calibrations.requests import read_request
from app.calibrating.calibrations.schemas import CalibrationQuery
from app.conformal.scores import SCORE_TYPES
from app.console import charts
from app.console.rendering import redirect, render
from app.console.routing import FORM, PAGE, pages, visitor
from app.errors import Refusal, invalid_field, quote
from app.inputs import documents
from app.inputs.fields import NAME_PATTERN
from app.inputs.request_body import RequestBody, parse_form
from app.inputs.sizes import SHORT_FIELDS
from app.serving.predictors.schemas import PredictorChange
from app.storage.idempotency import Attempt
from app.storage.packing import to_json
from app.web.bodies import read_rows, work_on
from app.wiring import Services

Reader = Annotated[Caller, visitor("audit", "calibrate")]
Calibrator = Annotated[Caller, visitor("calibrate")]
# The upload form offers the scores that have no required parameter.
SCORES = [
    score
    for score in SCORE_TYPES.values()
    if not any(field.is_required() for field in score.model_fields.values())
]


def _check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise invalid_field(
            "predictor", "takes up to 100 letters, digits, . _ and -, starting with a letter or digit"
        )
    return name


def _as_json_list(text: str) -> str:
    """Turns typed text such as `cat, dog` into a JSON list. Whole numbers stay numbers."""
    if text.startswith("["):
        return text
    names = [name.strip() for name in text.split(",")]
    return to_json(
        [*map(int, names)] if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", n) for n in names) else names
    )


def router(services: Services) -> APIRouter:
    routes = pages()
    calibrations = services.calibrations

    def show(request: Request, caller: Caller, calibration_id: str, error: Refusal | None = None) -> Response:
        loaded = calibrations.named(caller, calibration_id)
        thresholds = [cutoff.threshold for cutoff in loaded.procedure.cutoffs]
        thresholds += [-cutoff.lower.threshold for cutoff in loaded.procedure.cutoffs if cutoff.lower]
        return render(
            request,
            "calibration",
            calibration=calibrations.get(caller, calibration_id),
            serving=services.predictors.serving(caller, calibration_id),
            form=request.query_params,
            histogram=charts.histogram(calibrations.sample(loaded).scores, thresholds),
            error=error,
        )

    def publish(request: Request, calibration_id: str, name: str, caller: Caller) -> Response:
        try:
            change = documents.validate(PredictorChange, {"calibration_id": calibration_id})
            services.predictors.put(caller, _check_name(name), change, None, Attempt())
        except Refusal as refusal:
            return show(request, caller, calibration_id, refusal)
        return redirect(f"/console/calibrations/{calibration_id}")

    def upload(request: Request, body: RequestBody, caller: Caller) -> Response:
        texts: dict[str, Any] = {}
        try:
            raw_texts, file = body.form()
            texts = {field: text.strip() for field, text in raw_texts.items() if text.strip()}
            fields = {field: text for field, text in texts.items() if field not in ("predictor", "project")}
            # Other forms name a record, which another project does not have.
            if (shown := texts.get("project", caller.project)) != caller.project:
                raise Refusal(
                    "precondition_failed",
                    f"Nothing was stored: this form was for the project {quote(shown)}, and another tab has "
                    f"since switched to {quote(caller.project)}. Switch back, and send it again.",
                )
            if "predictor" in texts:
                _check_name(texts["predictor"])
            if "classes" in fields:
                fields["classes"] = _as_json_list(fields["classes"])
            new, examples = read_request(caller, *parse_form(fields, file), calibrations, services.settings)
            calibration, _ = calibrations.create(caller, new, examples, Attempt())
        except Refusal as refusal:
            # Escaping can make a text several times as long, so a huge one is not shown again.
            kept = {field: text for field, text in texts.items() if len(text) <= SHORT_FIELDS.value}
            return render(request, "upload", scores=SCORES, form=kept, error=refusal)
        name = texts.get("predictor")
        # An existing predictor may have callers, so the user sees the calibration before it is switched.
        if name and not services.predictors.look_up(caller, name):
            return publish(request, calibration["id"], name, caller)
        return redirect(f"/console/calibrations/{calibration['id']}", predictor=name)

    @routes.get("/console/calibrations")
    def calibration_list(caller: Reader, request: Request, cursor: str | None = None) -> Response:
        page = calibrations.find(caller, CalibrationQuery(limit=PAGE, cursor=cursor))
        return render(request, "calibrations", page=page)

    @routes.get("/console/calibrations/new")
    def upload_page(request: Request, _: Calibrator) -> Response:
        return render(request, "upload", scores=SCORES, form={})

    @routes.post("/console/calibrations/new")
    async def upload_file(request: Request, caller: Calibrator) -> Response:
        body = await read_rows(request, services.settings)
        return await work_on(request, body, lambda: upload(request, body, caller))

    @routes.get("/console/calibrations/{id}")
    def calibration_page(caller: Reader, request: Request, id: str) -> Response:
        return show(request, caller, id)

    @routes.post("/console/calibrations/{id}")
    def put_into_service(
        request: Request, caller: Calibrator, id: str, form: Annotated[QueryParams, FORM]
    ) -> Response:
        return publish(request, id, form.get("predictor", "").strip(), caller)

    @routes.get("/console/comparisons")
    def comparison_list(caller: Reader, request: Request, cursor: str | None = None) -> Response:
        page = services.comparisons.find(caller, CalibrationQuery(limit=PAGE, cursor=cursor))
        return render(request, "comparisons", page=page)

    @routes.get("/console/comparisons/{id}")
    def comparison_page(caller: Reader, request: Request, id: str) -> Response:
        return render(request, "comparison", comparison=services.comparisons.get(caller, id))

    return routes
