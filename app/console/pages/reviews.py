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
from app.inputs import documents, offers
from app.serving.predictions.answered import AnsweredItems
from app.storage.idempotency import Attempt
from app.wiring import Services

UP_NEXT = 6


def _label(form: QueryParams, answered: AnsweredItems) -> Any:
    """Reads the reviewer's label. Classes come by position, since a form may alter their names."""
    layout, its_offers = answered.calibration.layout, answered.items.offers
    known = offers.spell(its_offers[0]) if its_offers else layout.class_names
    with suppress(ValueError, LookupError):
        if layout.score.task == "regression":
            return float(form.get("label", ""))
        chosen = [form.get("other", "") if text == "other" else text for text in form.getlist("label")]
        offered: dict[str, Any] = {str(position): name for position, name in enumerate(known)} | (
            {"none": []} if its_offers else {}
        )
        if new := form.get("new", "").strip():
            offered["new"] = int(new) if known and type(known[0]) is int and new.isdecimal() else new
            chosen += ["new"] * layout.score.several_labels
        names = [offered[position] for position in dict.fromkeys(chosen)]
        return names if layout.score.several_labels else names[0]
    wanted = "must be a number" if layout.score.task == "regression" else "is missing: choose a class"
    raise invalid_field("label", wanted)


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
            label = _label(form, services.reader.one(caller, id).answered)
            review = documents.validate(
                NewReview, {"label": label, "note": form.get("note") or None, "on_new_label": "miss"}
            )
            services.reviews.decide(caller, id, review, Attempt())
        except Refusal as refusal:
            return queue(request, caller, refusal)
        kept = {name: request.query_params.get(name) for name in ("predictor", "model_version")}
        return redirect("/console/reviews", **kept, cursor=id, decided=1)

    return routes
