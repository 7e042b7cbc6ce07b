"""The routes that list and acknowledge alarms."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.access.authentication import Calibrator, CalibratorOrAuditor
from app.access.retries import Once
from app.feedback.alarms.schemas import Acknowledgement, AlarmQuery, AlarmView
from app.feedback.alarms.service import Alarms
from app.storage.paging import Page
from app.web.bodies import json_body
from app.web.openapi import takes_json
from app.web.routing import new_router, reply


def router(alarms: Alarms) -> APIRouter:
    routes = new_router("Alarms")

    @routes.get("/v1/alarms", response_model=Page[AlarmView])
    def list_alarms(caller: CalibratorOrAuditor, query: Annotated[AlarmQuery, Query()]) -> Response:
        return reply(alarms.find(caller, query))

    @routes.get("/v1/alarms/{id}", response_model=AlarmView)
    def get_alarm(caller: CalibratorOrAuditor, id: str) -> Response:
        return reply(alarms.get(caller, id))

    @routes.post(
        "/v1/alarms/{id}/acknowledge", response_model=AlarmView, openapi_extra=takes_json(Acknowledgement)
    )
    def acknowledge_alarm(
        caller: Calibrator, id: str, sent: Annotated[Acknowledgement, json_body(Acknowledgement)], once: Once
    ) -> Response:
        """Closes an open alarm, which stops the pager. The report's `drift` goes on showing it."""
        return reply(
            once(caller, partial(alarms.acknowledge, caller, id, sent.note), lambda _: alarms.get(caller, id))
        )

    return routes
