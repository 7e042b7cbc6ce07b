"""The pages that search the recorded predictions, and show and replay one."""

from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from app.access.callers import Caller
from app.audit.search.schemas import PredictionQuery
from app.conformal.policy import ACTIONS, CONDITIONS
from app.conformal.procedures.adaptive import Adaptive
from app.console.candidates import candidates
from app.console.formats import words
from app.console.rendering import redirect, render
from app.console.routing import PAGE, filled, pages, visitor
from app.errors import Refusal
from app.inputs import documents
from app.serving.ids import parse_prediction_id
from app.wiring import Services

Auditor = Annotated[Caller, visitor("audit")]
CHOICES = {"actions": [(a, words(a)) for a in ACTIONS], "conditions": [(c, words(c)) for c in CONDITIONS]}


def router(services: Services) -> APIRouter:
    routes = pages()

    @routes.get("/console/audit")
    def search(caller: Auditor, request: Request) -> Response:
        form = filled(request.query_params)
        if parse_prediction_id(named := form.get("item_id", "").strip()):
            return redirect(f"/console/predictions/{named}")
        filters = {name: text for name, text in form.items() if name in PredictionQuery.model_fields}
        values: dict[str, Any] = {"form": filters, **CHOICES}
        try:
            page = services.audit.find(caller, documents.validate(PredictionQuery, filters | {"limit": PAGE}))
        except Refusal as refusal:
            return render(request, "audit", page=None, error=refusal, **values)
        return render(request, "audit", page=page, **values)

    @routes.get("/console/predictions/{id}")
    def record_page(caller: Auditor, request: Request, id: str, replay: bool = False) -> Response:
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
            candidates=candidates(stored.answered, record),
            replay=services.audit.replay(caller, id) if replay else None,
        )

    return routes
