"""The page that lists alarms, and the forms that acknowledge them."""

from fastapi import APIRouter, Request, Response

from app.console.rendering import redirect, render
from app.console.routing import PAGE, Calibrator, Form, Reader, filled, pages
from app.feedback.alarms.schemas import Acknowledgement, AlarmQuery
from app.inputs import documents
from app.storage.idempotency import Attempt
from app.wiring import Services


def router(services: Services) -> APIRouter:
    routes = pages()

    @routes.get("/console/alarms")
    def alarm_list(request: Request, caller: Reader) -> Response:
        query = documents.validate(AlarmQuery, filled(request.query_params) | {"limit": PAGE})
        return render(request, "alarms", query=query, page=services.alarms.find(caller, query))

    @routes.post("/console/alarms/{id}")
    def acknowledge(caller: Calibrator, id: str, form: Form) -> Response:
        """With `earlier`, the model's older alarms go too, but none that fired after the page was shown."""
        note = documents.validate(Acknowledgement, {"note": form.get("note") or None}).note
        alarm, chosen = services.alarms.get(caller, id), [id]
        if "earlier" in form:
            incidents = services.alarms.incidents(caller, alarm["predictor"])
            its = (each for each in incidents if each.head["model_version"] == alarm["model_version"])
            chosen = [other for incident in its for other in incident.ids if other <= id]
        for each in chosen:
            services.alarms.acknowledge(caller, each, note, Attempt())
        return redirect("/console/alarms", predictor=alarm["predictor"])

    return routes
