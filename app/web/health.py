"""The liveness and readiness probes for orchestrators. They need no API key and reveal nothing."""

import asyncio
import time
from collections.abc import Sequence

import sqlalchemy as sa
from fastapi import APIRouter

from app.errors import Refusal
from app.storage import probes
from app.storage.engine import Database
from app.storage.migrate import is_migrated
from app.web.routing import new_router

PATHS = ("/healthz", "/readyz", "/v2/health/live", "/v2/health/ready")
# Each check commits a write, and anyone may ask for one, so checks pause to let other writers in.
PAUSE_SECONDS = 0.1


class Readiness:
    """Runs one check at a time, outside the requests' thread pool. Concurrent callers share its result."""

    def __init__(self, database: Database, tables: Sequence[sa.Table]) -> None:
        self._database, self._tables = database, tables
        self._running: asyncio.Task[Refusal | None] | None = None
        self._next_at = 0.0

    async def check(self) -> None:
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(asyncio.to_thread(self._obstacle))
        if obstacle := await asyncio.shield(self._running):
            raise Refusal(obstacle.code, obstacle.detail)

    def _obstacle(self) -> Refusal | None:
        time.sleep(max(0, self._next_at - time.monotonic()))
        try:
            if not is_migrated(self._database):
                return Refusal("storage_unavailable", "The database's schema is not this version's.")
            probes.check_writable(self._database, self._tables)
        except Refusal as refusal:
            return refusal
        finally:
            self._next_at = time.monotonic() + PAUSE_SECONDS
        return None


def router(readiness: Readiness) -> APIRouter:
    routes = new_router("Health")

    @routes.get("/healthz")
    async def alive() -> dict[str, str]:
        """The process is running."""
        return {"status": "ok"}

    @routes.get("/readyz")
    async def ready() -> dict[str, str]:
        """The database is migrated, and has just committed a write."""
        await readiness.check()
        return {"status": "ok"}

    return routes
