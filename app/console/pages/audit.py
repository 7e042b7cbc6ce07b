"""The pages that search the recorded predictions, and show and replay one."""

import re
from typing import Any

from fastapi import APIRouter, Request, Response

from app.audit.search.schemas import ExportQuery, Filters, PredictionQuery
from app.conformal.policy import ACTIONS, CONDITIONS
from app.conformal.procedures.adaptive import Adaptive
from app.console import typed
from app.console.candidates import candidates
from app.console.formats import words
from app.console.rendering import redirect, render
from app.console.routing import Auditor, Listed, filled, pages
from app.errors import Refusal
from app.inputs import documents
from app.serving.ids import parse_prediction_id
from app.wiring import Services

CHOICES = {"actions": [(a, words(a)) for a in ACTIONS], "conditions": [(c, words(c)) for c in CONDITIONS]}
_FIELDS = (*Filters.model_fields, "since_time", "until_time")


def _form(request: Request) -> dict[str, str]:
    """A link may give a whole time, which the form shows as a date and a time."""
    form = {name: text for name, text in filled(request.query_params).items() if name in _FIELDS}
    for end in ("since", "until"):
        if whole := re.fullmatch(r"(\d{4}-\d\d-\d\d)T(.+)", form.get(end, "")):
            form[end], form[f"{end}_time"] = whole.groups()
    return form


def _filters(form: dict[str, str]) -> dict[str, Any]:
    return {name: text for name, text in form.items() if name in Filters.model_fields} | typed.window(form)


def router(services: Services) -> APIRouter:
    routes = pages()

    @routes.get("/console/audit")
    def search(caller: Auditor, request: Request, paging: Listed) -> Response:
        form = _form(request)
        if parse_prediction_id(named := form.get("item_id", "").strip()):
            return redirect(f"/console/predictions/{named}")
        values: dict[str, Any] = {"form": form, "page": None, "error": None, **CHOICES}
        try:
            query = documents.validate(PredictionQuery, _filters(form) | dict(paging))
            values["page"] = services.audit.find(caller, query)
            values["removed"] = services.audit.removed(caller, query.keys)
        except Refusal as refusal:
            values["error"] = refusal
        # Spaces around a name nearly always come from pasting, but a stored name may have them too.
        trimmed = {name: text.strip() for name, text in form.items()}
        if trimmed != form and not (values["page"] and values["page"]["items"]):
            return redirect("/console/audit", **trimmed)
        return render(request, "audit", **values)

    @routes.get("/console/audit/download")
    def download(_: Auditor, request: Request, format: str = "csv") -> Response:
        """Checks here what the export would refuse, so that a fault or an expired sign-in gets a page."""
        fields = _filters(_form(request)) | {"format": format}
        documents.validate(ExportQuery, fields)
        return redirect("/v1/predictions/export", **fields)

    @routes.get("/console/predictions/{id}")
    def record_page(
        caller: Auditor, request: Request, id: str, replay: bool = False, every: bool = False
    ) -> Response:
        stored = services.reader.one(caller, id)
        (record,) = services.audit.records([stored])
        lower = record.get("lower_threshold")
        if record.get("adaptive"):  # The other thresholds are in an adjustment, and not in the record.
            answered, fixed = stored.answered, services.calibrations.load(record["calibration_id"])
            answered.calibration = services.courses.serving(answered.revision, fixed, record["adjustment"])
            assert isinstance(answered.calibration.procedure, Adaptive)
            lower = answered.calibration.procedure.lower_threshold(answered.items)
        return render(
            request,
            "record",
            record=record,
            lower_threshold=lower,
            candidates=candidates(stored.answered, record, every),
            replay=services.audit.replay(caller, id) if replay else None,
        )

    return routes
