"""The routes that list the review queue and decide reviews."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from app.access.authentication import needs
from app.access.callers import Caller
from app.access.retries import Once
from app.feedback.reviews.schemas import NewReview, ReviewQuery, ReviewView
from app.feedback.reviews.service import Reviews
from app.storage.paging import Page
from app.web.bodies import json_body
from app.web.openapi import takes_json
from app.web.routing import new_router, reply


def router(reviews: Reviews, queue: Callable[[Caller, ReviewQuery], Any], entry: type) -> APIRouter:
    """The queue is a search of the audit records, so the caller supplies it and the type of its entries."""
    routes = new_router("Reviews")

    @routes.get("/v1/reviews", response_model=Page[entry])  # type: ignore[valid-type]
    def list_reviews(
        caller: Annotated[Caller, needs("review", "audit")], query: Annotated[ReviewQuery, Query()]
    ) -> Response:
        """The predictions whose action is `review`, and the spot checks."""
        return reply(queue(caller, query))

    @routes.post(
        "/v1/reviews/{prediction_id}",
        status_code=201,
        response_model=ReviewView,
        openapi_extra=takes_json(NewReview),
    )
    def decide_review(
        caller: Annotated[Caller, needs("review")],
        prediction_id: str,
        review: Annotated[NewReview, json_body(NewReview)],
        once: Once,
    ) -> Response:
        """The first decision holds. It is not an outcome, and stays out of coverage figures."""
        decide = partial(reviews.decide, caller, prediction_id, review)
        return reply(once(caller, decide, partial(reviews.recall, caller)), 201)

    return routes
