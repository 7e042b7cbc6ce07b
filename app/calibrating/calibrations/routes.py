"""The routes that make and read calibrations."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from app.access.authentication import Calibrator, CalibratorOrAuditor
from app.access.retries import Once
from app.calibrating.calibrations.inspection import Inspection
from app.calibrating.calibrations.requests import read_request
from app.calibrating.calibrations.schemas import (
    CalibrationQuery,
    CalibrationView,
    ExampleView,
    NewCalibration,
    TradeOff,
)
from app.calibrating.calibrations.service import Calibrations
from app.calibrating.calibrations.slices import SliceQuery
from app.conformal.diagnostics import Slice
from app.inputs.rows import row_type
from app.settings import Settings
from app.storage.idempotency import Attempt
from app.storage.paging import Page, Paging
from app.web.bodies import read_rows, work_on
from app.web.openapi import takes_rows, without_defaults
from app.web.routing import new_router, reply

EXAMPLES = list[row_type(labelled=True)]  # type: ignore[misc,valid-type]
SAME_CONTENT: Any = {200: {"model": CalibrationView, "description": "The same content was stored before."}}


def created(calibration: CalibrationView, is_new: bool) -> Response:
    return reply(calibration, 201 if is_new else 200, {"Location": f"/v1/calibrations/{calibration['id']}"})


def _body() -> dict[str, Any]:
    extra = takes_rows(NewCalibration, examples=EXAMPLES)
    content = extra["requestBody"]["content"]["application/json"]
    upload = content["schema"]
    changes = without_defaults({name: f for name, f in upload["properties"].items() if name != "examples"})
    source = {"type": "string", "description": "A stored calibration, whose examples and draws are used."}
    derived = upload | {
        "title": "FromCalibration",
        "description": "A field that is left out keeps the stored calibration's value.",
        "properties": {"from": source} | changes,
        "required": ["from"],
    }
    content["schema"] = {"oneOf": [upload, derived]}
    return extra


def router(calibrations: Calibrations, inspection: Inspection, settings: Settings) -> APIRouter:
    routes = new_router("Calibrations")

    @routes.post(
        "/v1/calibrations",
        status_code=201,
        response_model=CalibrationView,
        responses=SAME_CONTENT,
        openapi_extra=_body(),
    )
    async def create_calibration(request: Request, caller: Calibrator, once: Once) -> Response:
        """Computes a threshold from a model's outputs on labelled held-out data, and stores it for good."""
        sent = await read_rows(request, settings)

        def create(attempt: Attempt) -> tuple[CalibrationView, bool]:
            new, examples = read_request(caller, *sent.split("examples"), calibrations, settings)
            return calibrations.create(caller, new, examples, attempt)

        return await work_on(
            request, sent, lambda: created(*once(caller, create, partial(calibrations.recall, caller)))
        )

    @routes.get("/v1/calibrations", response_model=Page[CalibrationView])
    def list_calibrations(
        caller: CalibratorOrAuditor, query: Annotated[CalibrationQuery, Query()]
    ) -> Response:
        return reply(calibrations.find(caller, query))

    @routes.get("/v1/calibrations/{id}", response_model=CalibrationView)
    def get_calibration(caller: CalibratorOrAuditor, id: str) -> Response:
        return reply(calibrations.get(caller, id))

    @routes.get("/v1/calibrations/{id}/examples", response_model=Page[ExampleView])
    def list_examples(caller: CalibratorOrAuditor, id: str, paging: Annotated[Paging, Query()]) -> Response:
        """Each example with its score, in upload order."""
        return reply(inspection.examples(caller, id, paging))

    @routes.get("/v1/calibrations/{id}/slices", response_model=Page[Slice])
    def list_calibration_slices(
        caller: CalibratorOrAuditor, id: str, query: Annotated[SliceQuery, Query()]
    ) -> Response:
        """Every group or class of the diagnostics, which themselves show at most 1,000."""
        return reply(inspection.slices(caller, id, query))

    @routes.get("/v1/calibrations/{id}/tradeoff", response_model=TradeOff)
    def get_tradeoff(caller: CalibratorOrAuditor, id: str) -> Response:
        """How much could be accepted at which error. Send a point's `error_at_most` as alpha, with `from`."""
        return reply(inspection.trade_off(caller, id))

    return routes
