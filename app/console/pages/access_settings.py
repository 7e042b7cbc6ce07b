"""The pages that manage API keys and webhooks."""

from typing import Annotated, Any, get_args

from fastapi import APIRouter, Request, Response

from app.access.authentication import also, check_key_manager
from app.access.callers import Caller, Permission
from app.access.keys import NewKey
from app.console.rendering import redirect, render
from app.console.routing import Admin, Form, Listed, pages, visitor
from app.feedback.webhooks.schemas import NewWebhook, Subscribable
from app.inputs import documents
from app.storage.idempotency import Attempt
from app.storage.paging import Paging
from app.wiring import Services

KeyManager = Annotated[Caller, also(visitor("admin"), check_key_manager)]


def router(services: Services) -> APIRouter:
    routes, keys, webhooks = pages(), services.keys, services.webhooks

    def key_page(request: Request, caller: Caller, paging: Paging, **values: Any) -> Response:
        return render(request, "keys", page=keys.find(caller, paging), scopes=get_args(Permission), **values)

    @routes.get("/console/keys")
    def key_list(request: Request, caller: KeyManager, paging: Listed) -> Response:
        return key_page(request, caller, paging)

    @routes.post("/console/keys")
    def make_key(request: Request, caller: KeyManager, paging: Listed, form: Form) -> Response:
        new = documents.validate(
            NewKey, {"name": form.get("name", "").strip(), "scopes": form.getlist("scopes")}
        )
        return key_page(request, caller, paging, result=keys.create(caller, new))

    @routes.post("/console/keys/{id}/revoke")
    def revoke_key(caller: KeyManager, id: str) -> Response:
        keys.revoke(caller, id, Attempt())
        return redirect("/console/keys")

    def webhook_page(request: Request, caller: Caller, paging: Paging, **values: Any) -> Response:
        page, hosts = webhooks.find(caller, paging), services.settings.webhook_hosts
        return render(
            request, "webhooks", page=page, events=get_args(Subscribable), has_hosts=bool(hosts), **values
        )

    @routes.get("/console/webhooks")
    def webhook_list(request: Request, caller: Admin, paging: Listed) -> Response:
        return webhook_page(request, caller, paging)

    @routes.post("/console/webhooks")
    def make_webhook(request: Request, caller: Admin, paging: Listed, form: Form) -> Response:
        fields = {"url": form.get("url", "").strip(), "events": form.getlist("events")}
        made = webhooks.create(caller, documents.validate(NewWebhook, fields))
        return webhook_page(request, caller, paging, result=made)

    @routes.get("/console/webhooks/{id}")
    def deliveries(request: Request, caller: Admin, id: str, paging: Listed) -> Response:
        return render(request, "deliveries", id=id, page=webhooks.deliveries(caller, id, paging))

    @routes.post("/console/webhooks/{id}/test")
    def test_webhook(caller: Admin, id: str) -> Response:
        webhooks.test(caller, id, Attempt())
        return redirect(f"/console/webhooks/{id}")

    @routes.post("/console/webhooks/{id}/delete")
    def delete_webhook(caller: Admin, id: str) -> Response:
        webhooks.delete(caller, id, Attempt())
        return redirect("/console/webhooks")

    return routes
