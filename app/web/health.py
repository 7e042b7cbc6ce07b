"""Probes for orchestrators. They need no key and reveal nothing."""

from fastapi import APIRouter

from app.db.engine import Database
from app.db.migrate import is_migrated
from app.errors import Refusal
from app.web.routing import new_router


def router(database: Database) -> APIRouter:
    routes = new_router("Health")

    @routes.get("/healthz")
    async def alive() -> dict[str, str]:
        """The process is running."""
        return {"status": "ok"}

    @routes.get("/readyz")
    def ready() -> dict[str, str]:
        """The database is reachable and migrated."""
        if not is_migrated(database):
            raise Refusal("storage_unavailable", "The database's schema is not this version's.")
        return {"status": "ok"}

    return routes
