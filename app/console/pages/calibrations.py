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
from app.console.routing import FORM, pages, visitor
from app.errors import Refusal, invalid_field
from app.inputs import documents
from app.inputs.request_body import RequestBody, parse_form
from app.inputs.sizes import SHORT_FIELDS
from app.serving.predictors.schemas import NAME_PATTERN, PredictorChange
from app.storage.idempotency import Attempt
from app.storage.packing import to_json
from app.web.bodies import read_rows, work_on
from app.web.problems import STATUS
from app.wiring import Services

PAGE = 25
READERS = [visitor("audit", "calibrate")]
Calibrator = Annotated[Caller, visitor("calibrate")]
# Those that a form can ask for by name alone.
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
    """People type cat, dog. Whole numbers stay numbers."""
    if text.startswith("["):
        return text
    names = [name.strip() for name in text.split(",")]
    return to_json(
        [*map(int, names)] if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", n) for n in names) else names
    )


def router(services: Services) -> APIRouter:
    routes = pages()
    calibrations = services.calibrations

    def show(request: Request, calibration_id: str, error: Refusal | None = None) -> Response:
        loaded = calibrations.load(calibration_id)
        thresholds = [cutoff.threshold for cutoff in loaded.procedure.cutoffs]
        return render(
            request,
            "calibration",
            STATUS[error.code] if error else 200,
            calibration=calibrations.get(calibration_id),
            serving=services.predictors.serving(calibration_id),
            form=request.query_params,
            histogram=charts.histogram(calibrations.sample(loaded).scores, thresholds),
            error=error,
        )

    def publish(request: Request, calibration_id: str, name: str, caller: Caller) -> Response:
        try:
            change = documents.validate(PredictorChange, {"calibration_id": calibration_id})
            services.predictors.put(_check_name(name), change, None, caller.name, Attempt())
        except Refusal as refusal:
            return show(request, calibration_id, refusal)
        return redirect(f"/console/calibrations/{calibration_id}")

    def upload(request: Request, sent: RequestBody, caller: Caller) -> Response:
        texts: dict[str, Any] = {}
        try:
            sent_texts, file = sent.form()
            texts = {field: text.strip() for field, text in sent_texts.items() if text.strip()}
            fields = {field: text for field, text in texts.items() if field != "predictor"}
            if "predictor" in texts:
                _check_name(texts["predictor"])
            if "classes" in fields:
                fields["classes"] = _as_json_list(fields["classes"])
            new, examples = read_request(*parse_form(fields, file), calibrations, services.settings)
            calibration, _ = calibrations.create(new, examples, caller.name, Attempt())
        except Refusal as refusal:
            # Escaping can make a text several times as long, so a huge one is not shown again.
            kept = {field: text for field, text in texts.items() if len(text) <= SHORT_FIELDS.value}
            return render(request, "upload", STATUS[refusal.code], scores=SCORES, form=kept, error=refusal)
        name = texts.get("predictor")
        # A predictor that has callers changes only once someone has seen what it would change to.
        if name and not services.predictors.exists(name):
            return publish(request, calibration["id"], name, caller)
        return redirect(f"/console/calibrations/{calibration['id']}", predictor=name)

    @routes.get("/console/calibrations", dependencies=READERS)
    def calibration_list(request: Request, cursor: str | None = None) -> Response:
        return render(
            request, "calibrations", page=calibrations.find(CalibrationQuery(limit=PAGE, cursor=cursor))
        )

    @routes.get("/console/calibrations/new")
    def upload_page(request: Request, _: Calibrator) -> Response:
        return render(request, "upload", scores=SCORES, form={})

    @routes.post("/console/calibrations/new")
    async def upload_file(request: Request, caller: Calibrator) -> Response:
        sent = await read_rows(request, services.settings)
        return await work_on(request, sent, lambda: upload(request, sent, caller))

    @routes.get("/console/calibrations/{id}", dependencies=READERS)
    def calibration_page(request: Request, id: str) -> Response:
        return show(request, id)

    @routes.post("/console/calibrations/{id}")
    def put_into_service(
        request: Request, caller: Calibrator, id: str, form: Annotated[QueryParams, FORM]
    ) -> Response:
        return publish(request, id, form.get("predictor", "").strip(), caller)

    @routes.get("/console/comparisons", dependencies=READERS)
    def comparison_list(request: Request, cursor: str | None = None) -> Response:
        page = services.comparisons.find(CalibrationQuery(limit=PAGE, cursor=cursor))
        return render(request, "comparisons", page=page)

    @routes.get("/console/comparisons/{id}", dependencies=READERS)
    def comparison_page(request: Request, id: str) -> Response:
        return render(request, "comparison", comparison=services.comparisons.get(id))

    return routes
