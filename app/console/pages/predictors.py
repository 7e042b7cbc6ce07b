"""The home page, which lists the predictors, and each predictor's report and revisions."""

from typing import Annotated

from fastapi import APIRouter, Request, Response

from app.access.callers import Caller
from app.console.rendering import redirect, render
from app.console.routing import PAGE, filled, pages, visitor
from app.feedback.reports.schemas import ReportQuery
from app.inputs import documents
from app.storage.paging import Paging
from app.wiring import Services


def router(services: Services) -> APIRouter:
    routes = pages()

    @routes.get("/")
    def at_a_glance(
        request: Request, caller: Annotated[Caller, visitor()], cursor: str | None = None
    ) -> Response:
        if not caller.may("audit", "calibrate"):
            return redirect("/console/reviews" if caller.may("review") else "/console/planner")
        page = services.predictors.find(caller, Paging(limit=PAGE, cursor=cursor))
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
        return render(request, "predictors", rows=rows, next=page["next"])

    @routes.get("/console/predictors/{name}")
    def predictor(
        request: Request, name: str, caller: Annotated[Caller, visitor("audit", "calibrate")]
    ) -> Response:
        found = services.predictors.get(caller, name)
        fields = filled(request.query_params)
        query = documents.validate(ReportQuery, fields)
        current, report = next(iter(found.serving.values()), found.newest), None
        if not (query.revision or query.model_version or query.calibration_id):
            query = query.model_copy(update={"calibration_id": current.calibration_id})
        if caller.may("audit"):
            report = services.reports.report(caller, name, query)
            if report["drift"]["status"] == "no_outcomes" and query.calibration_id == current.calibration_id:
                report["drift"] = services.reports.drift(caller, name, current.model_version)
        shown = (report and report["drift"]["calibration_id"]) or current.calibration_id
        alarms = services.alarms.open(caller, name, None, PAGE)
        return render(
            request,
            "predictor",
            predictor=services.predictors.view(found),
            models=list(found.latest),
            query=query,
            current=current,
            is_for_accepted=not services.calibrations.load(shown).procedure.promises_every_answer,
            report=report,
            alarms=alarms,
            revisions=services.predictors.history(
                caller, name, Paging(limit=PAGE, cursor=fields.get("cursor"))
            ),
        )

    return routes
