from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from app.telemetry.exchange import Journal
from app.web.access import needs
from app.web.routing import new_router


def router(journal: Journal) -> APIRouter:
    routes = new_router("Health")

    @routes.get("/metrics", response_class=PlainTextResponse, dependencies=[needs("audit")])
    def get_metrics() -> Response:
        """For Prometheus; the sum over this server's workers."""
        return Response(journal.scrape(), media_type="text/plain; version=0.0.4")

    return routes
