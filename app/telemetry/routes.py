from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from app.telemetry.metrics import Metrics
from app.web.access import needs
from app.web.routing import new_router


def router(metrics: Metrics) -> APIRouter:
    routes = new_router("Health")

    @routes.get("/metrics", response_class=PlainTextResponse, dependencies=[needs("audit")])
    def get_metrics() -> Response:
        """For Prometheus; the sum over this server's workers."""
        return Response(metrics.text(), media_type="text/plain; version=0.0.4")

    return routes
