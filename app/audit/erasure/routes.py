"""The routes that erase a person, and list the receipts."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.access.authentication import Admin, Auditor
from app.audit.erasure.schemas import ErasureView, Person
from app.audit.erasure.service import Erasures
from app.storage.paging import Page, Paging
from app.web.bodies import json_body
from app.web.openapi import takes_json
from app.web.routing import new_router, reply


def router(erasures: Erasures) -> APIRouter:
    routes = new_router("Erasure")

    # This takes no Idempotency-Key: a retry is harmless, and the digest of its body would name the person.
    @routes.post(
        "/v1/erasures",
        status_code=201,
        response_model=ErasureView,
        responses={200: {"model": ErasureView, "description": "A dry run, which only counts."}},
        openapi_extra=takes_json(Person),
    )
    def erase(caller: Admin, person: Annotated[Person, json_body(Person)], dry_run: bool = False) -> Response:
        """Erases one person's item ids, units, metadata and review notes for good. The numbers stay."""
        return reply(erasures.erase(caller, person, dry_run), 200 if dry_run else 201)

    @routes.get("/v1/erasures", response_model=Page[ErasureView])
    def list_erasures(caller: Auditor, paging: Annotated[Paging, Query()]) -> Response:
        return reply(erasures.find(caller, paging))

    return routes
