"""The routes that manage API keys and projects."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from app.access.authentication import KeyManager, Operator
from app.access.keys import Keys, KeyView, KeyWithSecret, NewKey
from app.access.projects import ProjectChange, Projects, ProjectView
from app.access.retries import Once
from app.inputs.fields import NAME_PATTERN
from app.storage.idempotency import Attempt
from app.storage.paging import Page, Paging
from app.web.bodies import json_body
from app.web.openapi import takes_json
from app.web.routing import new_router, reply


def router(keys: Keys) -> APIRouter:
    routes = new_router("Keys")

    @routes.post("/v1/keys", status_code=201, response_model=KeyWithSecret, openapi_extra=takes_json(NewKey))
    def create_key(caller: KeyManager, new: Annotated[NewKey, json_body(NewKey)]) -> Response:
        """The secret is shown this once, and stored only as a hash."""
        return reply(keys.create(caller, new), 201, {"Cache-Control": "no-store"})

    @routes.get("/v1/keys", response_model=Page[KeyView])
    def list_keys(caller: KeyManager, paging: Annotated[Paging, Query()]) -> Response:
        return reply(keys.find(caller, paging))

    @routes.delete("/v1/keys/{id}", status_code=204)
    def revoke_key(caller: KeyManager, id: str, once: Once) -> Response:
        """Once this is answered, no worker or replica accepts the key."""
        once(caller, partial(keys.revoke, caller, id), lambda _: None)
        return Response(status_code=204)

    return routes


def projects_router(projects: Projects) -> APIRouter:
    routes = new_router("Several teams, and retention")

    @routes.put(
        "/v1/projects/{name}",
        response_model=ProjectView,
        responses={201: {"model": ProjectView, "description": "The name is new."}},
        openapi_extra=takes_json(ProjectChange),
    )
    def put_project(
        caller: Operator,
        name: Annotated[str, Path(pattern=NAME_PATTERN)],
        change: Annotated[ProjectChange, json_body(ProjectChange)],
        once: Once,
        dry_run: bool = False,
    ) -> Response:
        """Makes a project or changes it. The admin key acts in one with the header `Coverset-Project`."""
        put = partial(projects.put, caller, name, change, dry_run)
        view, is_new = put(Attempt()) if dry_run else once(caller, put, lambda r: (r["view"], r["is_new"]))
        return reply(view, 201 if is_new else 200)

    @routes.get("/v1/projects", response_model=Page[ProjectView])
    def list_projects(_: Operator, paging: Annotated[Paging, Query()]) -> Response:
        return reply(projects.find(paging))

    return routes
