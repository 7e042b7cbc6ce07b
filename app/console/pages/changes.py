"""The pages that change or retire a predictor. Each shows what would change, and then stores exactly that."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response

from app.access.callers import Caller
from app.calibrating.calibrations.schemas import CalibrationView
from app.conformal.policy import Policy
from app.console import formats, typed
from app.console.rendering import redirect, render
from app.console.routing import Calibrator, Form, filled, pages
from app.errors import Refusal, invalid_field, quote
from app.inputs import documents
from app.inputs.fields import NAME_PATTERN
from app.serving.predictors.predictor import Revision
from app.serving.predictors.schemas import PredictorChange, Preview, RevisionView, Service
from app.serving.predictors.service import NO_ETAG
from app.storage.idempotency import Attempt
from app.wiring import Services


class Side(NamedTuple):
    """One column of the comparison of now and after."""

    service: Service
    calibration: CalibrationView
    recent: int
    """How many recent predictions the service's figures count."""


def check_name(name: str, field: str = "predictor") -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise invalid_field(
            field, "takes up to 100 letters, digits, . _ and -, starting with a letter or digit"
        )
    return name


def as_form(revision: RevisionView) -> dict[str, str]:
    """Gives a revision's settings as the form holds them. `_as_change` reads them again."""
    settings = {name: value for name, value in revision["policy"] if value is not None}
    return {name: formats.exact(value) for name, value in settings.items()} | {
        "predictor": revision["name"],
        "calibration_id": revision["calibration_id"],
        "label_delay_seconds": str(revision["label_delay_seconds"]),
        "extra_alphas": " ".join(f"{alpha:f}" for alpha in revision["extra_alphas"]),
        "adapt": "true" * revision["adapt"],
    }


def _as_change(form: Mapping[str, str]) -> PredictorChange:
    """A form without settings inherits them all. In one with settings, an empty field means none."""
    fields: dict[str, Any] = {"calibration_id": form.get("calibration_id", "")}
    if "on_empty" in form:
        size, width = form.get("max_size", "").strip(), form.get("max_width", "").strip()
        fields["policy"] = {
            "on_empty": form["on_empty"],
            "on_oversized": form.get("on_oversized"),
            "max_size": typed.count("max_size", size) if size else None,
            "max_width": float(typed.amount("max_width", width)) if width else None,
            "spot_check": float(typed.share("spot_check", form.get("spot_check", "0"))),
        }
        fields["label_delay_seconds"] = typed.count(
            "label_delay_seconds", form.get("label_delay_seconds", "0")
        )
        fields["extra_alphas"] = typed.shares("extra_alphas", form.get("extra_alphas", ""))
        fields["adapt"] = "adapt" in form
    return documents.validate(PredictorChange, fields)


def _overtaken(name: str) -> Refusal:
    return Refusal(
        "precondition_failed",
        f"Nothing was stored: someone changed {quote(name)} after this page was shown. "
        "Open the page again to see how things stand now.",
    )


def router(services: Services) -> APIRouter:
    routes, predictors = pages(), services.predictors

    def side(caller: Caller, preview: Preview, service: Service) -> Side:
        calibration = services.calibrations.get(caller, service["calibration_id"])
        return Side(service, calibration, preview["recent_predictions"])

    def in_service(caller: Caller, revision: Revision) -> Side:
        unchanged = _as_change({"calibration_id": revision.calibration_id})
        preview = services.previews.preview(
            caller, predictors.propose(caller, revision.predictor, unchanged, None)
        )
        return side(caller, preview, preview["after"])

    @routes.get("/console/change")
    def preview_change(request: Request, caller: Calibrator) -> Response:
        form = filled(request.query_params)
        name = form.get("predictor", "").strip()
        calibration = services.calibrations.get(caller, form.get("calibration_id", ""))
        values: dict[str, Any] = {"name": name, "calibration": calibration}
        try:
            proposal = predictors.propose(caller, check_name(name), _as_change(form), None)
        except Refusal as refusal:
            defaults = {"on_empty": Policy().on_empty, "on_oversized": Policy().on_oversized}
            return render(request, "change", refusal, form=defaults | form, preview=None, **values)
        preview, before = services.previews.preview(caller, proposal), proposal.before
        now = preview["before"] and side(caller, preview, preview["before"])
        if before and not now and (other := next(iter(before.serving.values()), None)):
            now = in_service(
                caller, other
            )  # A new model is held against the one whose callers will move to it.
        return render(
            request,
            "change",
            form=as_form(proposal.revision.view()),
            preview=preview,
            now=now,
            after=side(caller, preview, preview["after"]),
            etag=before.etag if before else NO_ETAG,
            **values,
        )

    @routes.post("/console/change")
    def make_change(caller: Calibrator, sent: Form) -> Response:
        form = filled(sent)
        name, change = check_name(form.get("predictor", "")), _as_change(form)
        try:
            predictors.put(caller, name, change, form.get("etag", NO_ETAG), Attempt())
        except Refusal as refusal:
            if refusal.code != "precondition_failed":
                raise
            # If the predictor is as wanted, the change that came in between was this form's first sending.
            if predictors.propose(caller, name, change, None).adds_revision:
                raise _overtaken(name) from None
        return redirect(f"/console/predictors/{name}", calibration_id=change.calibration_id, changed=1)

    @routes.get("/console/predictors/{name}/retire")
    def preview_retirement(
        request: Request, caller: Calibrator, name: str, model_version: str = ""
    ) -> Response:
        found = predictors.get(caller, name)
        ending = [revision for model, revision in found.serving.items() if model_version in ("", model)]
        sides = [in_service(caller, revision) for revision in ending]
        return render(request, "retire", name=name, model=model_version, sides=sides, etag=found.etag)

    @routes.post("/console/predictors/{name}/retire")
    def retire(caller: Calibrator, name: str, form: Form, model_version: str = "") -> Response:
        if any(model_version in ("", model) for model in predictors.get(caller, name).serving):
            try:
                predictors.retire(caller, name, model_version or None, form.get("etag", NO_ETAG), Attempt())
            except Refusal as refusal:
                raise (_overtaken(name) if refusal.code == "precondition_failed" else refusal) from None
        return redirect(f"/console/predictors/{name}")

    return routes
