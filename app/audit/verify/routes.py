"""The route that gives a checkpoint."""

from fastapi import APIRouter, Response

from app.access.scopes import needs
from app.storage import chain
from app.storage.engine import Database
from app.web.replies import reply
from app.web.routing import new_router


def router(database: Database) -> APIRouter:
    routes = new_router("Audit")

    @routes.get("/v1/audit/checkpoint", response_model=chain.Checkpoint, dependencies=[needs("audit")])
    def get_checkpoint() -> Response:
        """Keep it where the database's owner cannot change it, for `coverset verify --checkpoint`."""
        return reply(chain.checkpoint(database))

    return routes
