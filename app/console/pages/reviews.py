"""The review queue, where a person labels the predictions that a policy has flagged."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.datastructures import QueryParams

from app.access.callers import Caller
from app.console.candidates import candidates
from app.console.rendering import redirect, render
from app.console.routing import FORM, PAGE, filled, pages, visitor
from app.errors import Refusal, invalid_field
from app.feedback.reviews.schemas import NewReview, ReviewQuery
from app.inputs import documents
from app.inputs.layout import Layout
from app.storage.idempotency import Attempt
from app.wiring import Services

UP_NEXT = 6


def _label(form: QueryParams, layout: Layout) -> Any:
    """Reads the reviewer's label. Classes come by position, since a form may alter their names."""
    with suppress(ValueError, LookupError):
        if layout.classes is None:
            return float(form.get("label", ""))
        chosen = [form.get("other", "") if text == "other" else text for text in form.getlist("label")]
        offered = {str(position): name for position, name in enumerate(layout.class_names)}
        if new := form.get("new", "").strip():
            offered["new"] = int(new) if type(layout.class_names[0]) is int and new.isdecimal() else new
            chosen += ["new"] * layout.score.several_labels
        names = list(dict.fromkeys(offered[position] for position in chosen))
        return names if layout.score.several_labels else names[0]
    raise invalid_field("label", "is missing: choose a class" if layout.classes else "must be a number")


def router(services: Services) -> APIRouter:
    routes = pages()

    def queue(request: Request, caller: Caller, error: Refusal | None = None) -> Response:
        fields = {"status": "open"} | filled(request.query_params)
        query = documents.validate(
            ReviewQuery, fields | {"limit": UP_NEXT if fields["status"] == "open" else PAGE}
        )
        page = services.audit.queue(caller, query)
        if query.cursor and not page["items"]:
            # At the end of the queue, start again with the reviews that were skipped.
            page = services.audit.queue(caller, query.model_copy(update={"cursor": None}))
        first = page["items"][0] if page["items"] and query.status == "open" else None
        # An outcome that has arrived is left out, so that it cannot lead the reviewer.
        return render(
            request,
            "reviews",
            query=query,
            page=page,
            record=first,
            candidates=first
            and candidates(services.reader.one(caller, first["id"]).answered, first | {"outcome": None}),
            decided="decided" in fields,
            error=error,
        )

    @routes.get("/console/reviews")
    def queue_page(request: Request, caller: Annotated[Caller, visitor("review", "audit")]) -> Response:
        return queue(request, caller)

    @routes.post("/console/reviews/{id}")
    def decide(
        request: Request,
        caller: Annotated[Caller, visitor("review")],
        id: str,
        form: Annotated[QueryParams, FORM],
    ) -> Response:
        try:
            label = _label(form, services.reader.one(caller, id).answered.calibration.layout)
            review = documents.validate(
                NewReview, {"label": label, "note": form.get("note") or None, "on_new_label": "miss"}
            )
            services.reviews.decide(caller, id, review, Attempt())
        except Refusal as refusal:
            return queue(request, caller, refusal)
        kept = {name: request.query_params.get(name) for name in ("predictor", "model_version")}
        return redirect("/console/reviews", **kept, cursor=id, decided=1)

    return routes
