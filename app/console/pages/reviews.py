"""The review queue, where a person labels the predictions that a policy has flagged."""

import unicodedata
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.datastructures import QueryParams

from app.access.callers import Caller
from app.audit.search.schemas import PredictionRecord
from app.console import typed
from app.console.candidates import candidates
from app.console.rendering import redirect, render
from app.console.routing import PAGE, Form, filled, pages, visitor
from app.errors import Refusal, invalid_field, quote
from app.feedback.reviews.schemas import NewReview, ReviewQuery
from app.inputs import documents, offers
from app.serving.predictions.answered import AnsweredItems
from app.storage.idempotency import Attempt
from app.wiring import Services

UP_NEXT = 6
Reviewer = Annotated[Caller, visitor("review")]


def _label(form: QueryParams, answered: AnsweredItems) -> Any:
    """Reads what the reviewer chose, which is never a default. Classes come by position, not by name."""
    layout, its_offers = answered.calibration.layout, answered.items.offers
    if layout.score.task == "regression":
        return float(typed.amount("label", form.get("label", ""), float(answered.items.outputs[0, 0])))
    known, several = (
        offers.spell(its_offers[0]) if its_offers else layout.class_names,
        layout.score.several_labels,
    )
    offered: dict[str, Any] = {str(position): name for position, name in enumerate(known)}
    chosen = [form.get("other", "") if text == "other" else text for text in form.getlist("label")]
    if new := form.get("new", "").strip():
        if layout.classes and (several or "new" in chosen):
            _refuse_near_copy(new, known)
        offered["new"] = int(new) if known and type(known[0]) is int and new.isdecimal() else new
        chosen += ["new"] * several
    if "none" in chosen and (several or its_offers):
        if len(chosen) > 1:
            raise invalid_field("label", "cannot be none and also some; untick one or the other")
        return []
    if not chosen or not set(chosen) <= offered.keys():
        wanted = "tick the true labels, or none" if several else "choose a class"
        raise invalid_field(
            "label", f"is missing: {'type the new one' if 'new' in chosen and not new else wanted}"
        )
    names = [offered[position] for position in dict.fromkeys(chosen)]
    return names if several else names[0]


def _refuse_near_copy(new: str, classes: list[Any]) -> None:
    def plain(name: Any) -> str:
        return "".join(unicodedata.normalize("NFKC", str(name)).casefold().split())

    if new not in map(str, classes) and (twins := [name for name in classes if plain(name) == plain(new)]):
        raise invalid_field("new", f"differs only in spelling from the class {quote(twins[0])}; choose that")


def _is_same(record: PredictionRecord, caller: Caller, review: NewReview) -> bool:
    """Whether the stored decision is this one, which a double click or a retry has sent before."""
    first = record["review"]
    if first is None or (first["created_by"], first["note"]) != (caller.name, review.note):
        return False
    labels = first["label"], review.label
    return len({frozenset(map(str, each)) if isinstance(each, list) else each for each in labels}) == 1


def router(services: Services) -> APIRouter:
    routes = pages()

    def record_of(caller: Caller, prediction_id: str) -> PredictionRecord:
        return services.audit.get(caller, prediction_id) | {"outcome": None}  # It would lead the reviewer.

    def show(request: Request, caller: Caller, record: PredictionRecord | None, **values: Any) -> Response:
        found = record and candidates(services.reader.one(caller, record["id"]).answered, record)
        return render(request, "reviews", record=record, candidates=found, **values)

    def query_of(request: Request) -> ReviewQuery:
        fields = {"status": "open"} | filled(request.query_params)
        return documents.validate(
            ReviewQuery, fields | {"limit": UP_NEXT if fields["status"] == "open" else PAGE}
        )

    @routes.get("/console/reviews")
    def queue(
        request: Request, caller: Annotated[Caller, visitor("review", "audit")], decided: str = ""
    ) -> Response:
        page = services.audit.queue(caller, query := query_of(request))
        if query.cursor and not page["items"]:
            # At the end of the queue, start again with the reviews that were skipped.
            page = services.audit.queue(caller, query.model_copy(update={"cursor": None}))
        first = page["items"].pop(0) if page["items"] and query.status == "open" else None
        last = None
        with suppress(Refusal):  # It may have been archived since.
            last = record_of(caller, decided) if decided else None
        record = first and first | {"outcome": None}
        return show(request, caller, record, query=query, page=page, decided=last, form=QueryParams())

    @routes.post("/console/reviews/{id}")
    def decide(request: Request, caller: Reviewer, id: str, form: Form) -> Response:
        answered, query = services.reader.one(caller, id).answered, query_of(request)
        review = None
        try:
            fields = {
                "label": _label(form, answered),
                "note": form.get("note") or None,
                "on_new_label": "miss",
            }
            services.reviews.decide(caller, id, review := documents.validate(NewReview, fields), Attempt())
        except Refusal as refusal:
            record = record_of(caller, id)
            if not (refusal.code == "already_reviewed" and review and _is_same(record, caller, review)):
                # The same item comes again with the same input, whatever has joined the queue meanwhile.
                shown = record if record["action"] == "review" or "spot_check" in record else None
                page: Any = {"items": [], "next": None}
                return show(
                    request, caller, shown, error=refusal, query=query, page=page, decided=None, form=form
                )
        kept = {"predictor": query.predictor, "model_version": query.model_version}
        return redirect("/console/reviews", **kept, cursor=id, decided=id)

    return routes
