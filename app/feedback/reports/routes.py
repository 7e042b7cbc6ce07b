"""The routes of a predictor's report and of recalibration."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.access.authentication import Auditor, Calibrator
from app.access.retries import Once
from app.calibrating.calibrations.routes import SAME_CONTENT, created
from app.calibrating.calibrations.schemas import CalibrationView
from app.calibrating.calibrations.service import Calibrations
from app.conformal.diagnostics import Slice
from app.feedback.reports.recalibration import Recalibrations
from app.feedback.reports.report import Reports
from app.feedback.reports.schemas import Recalibration, Report, ReportSliceQuery, WholeReportQuery
from app.storage.paging import Page
from app.web.bodies import json_body
from app.web.openapi import takes_json
from app.web.routing import new_router, reply


def router(reports: Reports, recalibrations: Recalibrations, calibrations: Calibrations) -> APIRouter:
    routes = new_router("After predicting")

    @routes.get("/v1/predictors/{name}/report", response_model=Report)
    def report(caller: Auditor, name: str, query: Annotated[WholeReportQuery, Query()]) -> Response:
        """Observed coverage with 95% intervals, sizes, actions, and the drift alarm."""
        return reply(reports.report(caller, name, query, query.stratum))

    @routes.get("/v1/predictors/{name}/report/slices", response_model=Page[Slice])
    def list_report_slices(
        caller: Auditor, name: str, query: Annotated[ReportSliceQuery, Query()]
    ) -> Response:
        """Every group or class of the report, which itself shows at most 1,000."""
        return reply(reports.slices(caller, name, query))

    @routes.post(
        "/v1/predictors/{name}/recalibrate",
        status_code=201,
        response_model=CalibrationView,
        responses=SAME_CONTENT,
        openapi_extra=takes_json(Recalibration),
    )
    def recalibrate(
        caller: Calibrator, name: str, request: Annotated[Recalibration, json_body(Recalibration)], once: Once
    ) -> Response:
        """A new calibration from predictions and their outcomes. It serves nothing until a PUT says so."""
        create = partial(recalibrations.create, caller, name, request)
        return created(*once(caller, create, partial(calibrations.recall, caller)))

    return routes
