"""The routes that make, list and revoke API keys."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.access.authentication import Admin
from app.access.keys import Keys, KeyView, KeyWithSecret, NewKey
from app.access.retries import Once
from app.storage.paging import Page, Paging
from app.web.bodies import json_body
from app.web.openapi import takes_json
from app.web.routing import new_router, reply


def router(keys: Keys) -> APIRouter:
    routes = new_router("Keys")

    @routes.post("/v1/keys", status_code=201, response_model=KeyWithSecret, openapi_extra=takes_json(NewKey))
    def create_key(caller: Admin, new: Annotated[NewKey, json_body(NewKey)]) -> Response:
        """The secret is shown this once, and stored only as a hash."""
        return reply(keys.create(caller, new), 201, {"Cache-Control": "no-store"})

    @routes.get("/v1/keys", response_model=Page[KeyView])
    def list_keys(caller: Admin, paging: Annotated[Paging, Query()]) -> Response:
        return reply(keys.find(caller, paging))

    @routes.delete("/v1/keys/{id}", status_code=204)
    def revoke_key(caller: Admin, id: str, once: Once) -> Response:
        """Once this is answered, no worker or replica accepts the key."""
        once(caller, partial(keys.revoke, caller, id), lambda _: None)
        return Response(status_code=204)

    return routes
