"""The routes that manage webhooks."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.access.authentication import Admin
from app.access.retries import Once
from app.feedback.webhooks.schemas import DeliveryView, NewWebhook, WebhookView, WebhookWithSecret
from app.feedback.webhooks.service import Webhooks
from app.storage.paging import Page, Paging
from app.web.bodies import json_body
from app.web.openapi import takes_json
from app.web.routing import new_router, reply


def router(webhooks: Webhooks) -> APIRouter:
    routes = new_router("Webhooks")

    @routes.post(
        "/v1/webhooks",
        status_code=201,
        response_model=WebhookWithSecret,
        openapi_extra=takes_json(NewWebhook),
    )
    def create_webhook(caller: Admin, new: Annotated[NewWebhook, json_body(NewWebhook)]) -> Response:
        """The secret is shown this once. It signs each delivery, by the Standard Webhooks specification."""
        return reply(webhooks.create(caller, new), 201, {"Cache-Control": "no-store"})

    @routes.get("/v1/webhooks", response_model=Page[WebhookView])
    def list_webhooks(caller: Admin, paging: Annotated[Paging, Query()]) -> Response:
        return reply(webhooks.find(caller, paging))

    @routes.delete("/v1/webhooks/{id}", status_code=204)
    def delete_webhook(caller: Admin, id: str, once: Once) -> Response:
        """Its deliveries go too, also those that are pending."""
        once(caller, partial(webhooks.delete, caller, id), lambda _: None)
        return Response(status_code=204)

    @routes.post("/v1/webhooks/{id}/test", status_code=202, response_model=DeliveryView)
    def test_webhook(caller: Admin, id: str, once: Once) -> Response:
        """Sends the event `webhook.test`. The list of deliveries shows how that went."""
        return reply(once(caller, partial(webhooks.test, caller, id), lambda receipt: receipt), 202)

    @routes.get("/v1/webhooks/{id}/deliveries", response_model=Page[DeliveryView])
    def list_deliveries(caller: Admin, id: str, paging: Annotated[Paging, Query()]) -> Response:
        return reply(webhooks.deliveries(caller, id, paging))

    return routes
