from functools import partial
from typing import Annotated

from fastapi import APIRouter, Response

from app.callers import Caller
from app.reviews.schemas import NewReview, ReviewView
from app.reviews.service import Reviews
from app.web.access import needs
from app.web.bodies import json_body
from app.web.openapi import takes_json
from app.web.replies import reply
from app.web.retries import Once
from app.web.routing import new_router


def router(reviews: Reviews) -> APIRouter:
    routes = new_router("Reviews")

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
        decide = partial(reviews.decide, prediction_id, review, caller.name)
        return reply(once(caller, decide, reviews.recall), 201)

    return routes
