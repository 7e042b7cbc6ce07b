"""The route that Prometheus scrapes."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from fastapi.requests import HTTPConnection
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from app.telemetry.exchange import Journal
from app.telemetry.gauges import Gauges, Outage
from app.web.access import Needs
from app.web.routing import new_router


class _Scraper(Needs):
    async def __call__(self, request: HTTPConnection) -> Any:
        """Gives False if the database is down, and the key passed only because it has lately scraped."""
        headers = dict(request.scope["headers"])
        return await request.app.state.access.authorize_scrape(headers, self.any_of)


def router(journal: Journal, gauges: Gauges) -> APIRouter:
    routes = new_router("Health")

    @routes.get("/metrics", response_class=PlainTextResponse)
    def get_metrics(is_checked: Annotated[bool, Depends(_Scraper(("audit",)))]) -> Response:
        """For Prometheus; the sum over this server's workers."""
        text = journal.scrape() + generate_latest(gauges if is_checked else Outage())
        return Response(text, media_type="text/plain; version=0.0.4")

    return routes
