"""The pages that list, show and upload calibrations, and the trade-off from which another can be made."""

from typing import Any

from fastapi import APIRouter, Request, Response

from app.access.callers import Caller
from app.calibrating.calibrations.requests import read_request
from app.calibrating.calibrations.schemas import CalibrationQuery, CalibrationView
from app.console import charts, formats, typed
from app.console.pages.changes import check_name
from app.console.rendering import redirect, render
from app.console.routing import Calibrator, Form, Listed, Reader, pages
from app.console.uploads import FileForm
from app.errors import invalid_field
from app.inputs.files.selection import FIELDS
from app.inputs.request_body import RequestBody, Rows
from app.serving.predictors.schemas import PredictorChange
from app.serving.predictors.service import NO_ETAG
from app.storage.idempotency import Attempt
from app.wiring import Services


def made(calibration: CalibrationView, is_new: bool, predictor: str | None = None) -> Response:
    """Leads to a calibration that was just asked for, and that `predictor` may go on to serve."""
    known = None if is_new else 1
    return redirect(f"/console/calibrations/{calibration['id']}", predictor=predictor, known=known)


def router(services: Services) -> APIRouter:
    routes, calibrations = pages(), services.calibrations
    upload = FileForm("upload", FIELDS, services.settings)

    def create(caller: Caller, fields: dict[str, Any], rows: Rows) -> tuple[CalibrationView, bool]:
        new, examples = read_request(caller, fields, rows, calibrations, services.settings)
        return calibrations.create(caller, new, examples, Attempt())

    def trade_off(caller: Caller, calibration_id: str) -> Any:
        found = services.inspection.trade_off(caller, calibration_id)
        return found | {"points": [point for point in found["points"] if (point["error_at_most"] or 1) < 1]}

    @routes.get("/console/calibrations")
    def calibration_list(caller: Reader, request: Request, paging: Listed) -> Response:
        page = calibrations.find(caller, CalibrationQuery(**dict(paging)))
        with services.database.read() as connection:
            serving = services.predictors.all_serving(connection, caller)
        return render(request, "calibrations", page=page, serving=serving)

    @routes.get("/console/calibrations/new")
    def upload_page(request: Request, _: Calibrator) -> Response:
        return upload.page(request, {})

    @routes.post("/console/calibrations/new")
    async def upload_file(request: Request, caller: Calibrator) -> Response:
        def calibrate(sent: RequestBody, form: dict[str, str]) -> Response:
            name = form.get("predictor") and check_name(form["predictor"])
            calibration, is_new = create(caller, *sent.split("examples"))
            # Callers may depend on a known name, and warnings may show a fault, so either is seen first.
            if name and not calibration["warnings"] and not services.predictors.look_up(caller, name):
                change = PredictorChange.model_validate({"calibration_id": calibration["id"]})
                services.predictors.put(caller, name, change, NO_ETAG, Attempt())
            return made(calibration, is_new, name)

        return await upload.take(request, calibrate)

    @routes.get("/console/calibrations/{id}")
    def calibration_page(caller: Reader, request: Request, id: str) -> Response:
        loaded = calibrations.named(caller, id)
        thresholds = [cutoff.threshold for cutoff in loaded.procedure.cutoffs]
        thresholds += [-cutoff.lower.threshold for cutoff in loaded.procedure.cutoffs if cutoff.lower]
        return render(
            request,
            "calibration",
            calibration=calibrations.get(caller, id),
            serving=services.predictors.serving(caller, id),
            form=request.query_params,
            histogram=charts.histogram(calibrations.sample(loaded).scores, thresholds),
            has_trade_off=not loaded.procedure.trade_off_obstacle(),
        )

    @routes.get("/console/calibrations/{id}/tradeoff")
    def trade_off_page(caller: Reader, request: Request, id: str, point: int = -1) -> Response:
        found = trade_off(caller, id)
        return render(
            request, "tradeoff", calibration=calibrations.get(caller, id), found=found, picked=point
        )

    @routes.post("/console/calibrations/{id}/tradeoff")
    def pick_a_point(caller: Calibrator, id: str, form: Form) -> Response:
        points = trade_off(caller, id)["points"]
        if (place := typed.count("point", form.get("point", ""))) >= len(points):
            raise invalid_field("point", "is none of those on the page")
        changes = {"from": id, "control": "accepted_error", "condition_on": None, "tie_rule": "inclusive"}
        alpha, description = formats.bound_of(points[place]), "Picked from the trade-off"
        return made(*create(caller, changes | {"alpha": alpha, "description": description}, None))

    return routes
