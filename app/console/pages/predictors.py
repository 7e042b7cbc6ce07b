"""The home page, which lists the predictors, and each predictor's report and revisions."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from app.access.callers import Caller
from app.calibrating.calibrations.schemas import Notice
from app.console.pages.changes import as_form
from app.console.rendering import redirect, render
from app.console.routing import Listed, Reader, filled, pages, visitor
from app.feedback.reports.schemas import Report, WholeReportQuery
from app.inputs import documents
from app.inputs.fields import Name
from app.wiring import Services


class _Search(BaseModel):
    q: Name | None


def _worth_a_banner(report: Report) -> list[Notice]:
    """Leaves out the warning of bias while the missing labels, if all were misses, would barely show."""
    harmless = min(0.01, (1 - (report["target"] or 0)) / 10)
    is_slight = 1 - (report["labelled_share"] or 0) <= harmless
    return [
        notice for notice in report["warnings"] if not (is_slight and notice["code"] == "partly_labelled")
    ]


def router(services: Services) -> APIRouter:
    routes = pages()

    @routes.get("/")
    def at_a_glance(request: Request, caller: Annotated[Caller, visitor()], paging: Listed) -> Response:
        if not caller.may("audit", "calibrate"):
            return redirect("/console/reviews" if caller.may("review") else "/console/planner")
        text = documents.validate(_Search, {"q": request.query_params.get("q", "").strip() or None}).q
        page = services.predictors.find(caller, paging, text)
        rows = []
        for predictor in page["items"]:
            for view in predictor["serving"] or [predictor]:
                revision = services.predictors.revision((caller.project, view["name"], view["revision"]))
                report = (
                    services.overview.report(caller, revision, len(page["items"]))
                    if caller.may("audit")
                    else None
                )
                calibration = services.calibrations.load(revision.calibration_id)
                rows.append((revision, calibration, report, predictor["retired"]))
        return render(
            request,
            "predictors",
            rows=rows,
            next=page["next"],
            text=text,
            incidents=services.alarms.incidents(caller),
        )

    @routes.get("/console/predictors/{name}")
    def predictor(request: Request, name: str, caller: Reader, paging: Listed) -> Response:
        found = services.predictors.get(caller, name)
        fields = filled(request.query_params)
        query = documents.validate(WholeReportQuery, fields)
        current, report = next(iter(found.serving.values()), found.newest), None
        if not (query.revision or query.model_version or query.calibration_id):
            query = query.model_copy(update={"calibration_id": current.calibration_id})
        if caller.may("audit"):
            report = services.reports.report(caller, name, query, query.stratum)
            report["warnings"] = _worth_a_banner(report)
            if report["drift"]["status"] == "no_outcomes" and query.calibration_id == current.calibration_id:
                report["drift"] = services.reports.drift(caller, name, current.model_version)
        shown = (report and report["drift"]["calibration_id"]) or current.calibration_id
        return render(
            request,
            "predictor",
            predictor=services.predictors.view(found),
            models=list(found.latest),
            query=query,
            current=current,
            is_for_accepted=not services.calibrations.load(shown).procedure.promises_every_answer,
            report=report,
            incidents=services.alarms.incidents(caller, name),
            is_changed="changed" in fields,
            as_form=as_form,
            revisions=services.predictors.history(caller, name, paging),
        )

    return routes
