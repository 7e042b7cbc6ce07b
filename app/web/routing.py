"""What every route is built from: a router that refuses unknown query parameters, and a JSON reply."""

import re
from collections.abc import Callable, Collection, Coroutine, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from app.errors import invalid_field
from app.web.replies import encode


@dataclass(frozen=True)
class Door:
    """A route for POST that is served ahead of FastAPI, whose routing would cost more than the job."""

    route: str
    pattern: str = field(default="", kw_only=True)
    """Matches the paths, if they are not just the route with its parameters filled in."""

    @cached_property
    def path(self) -> re.Pattern[str]:
        """Has a group for each parameter of the route. The first is the predictor's name."""
        return re.compile(self.pattern or re.sub(r"\{\w+\}", "([^/]+)", self.route))


def check_query(query: bytes, known: Collection[str]) -> dict[str, str]:
    """Refuses unknown and repeated parameters, which would otherwise give a wrong but plausible answer."""
    found: dict[str, str] = {}
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        if name not in known:
            takes = ", ".join(sorted(known)) or "none"
            raise invalid_field(name[:100], f"is not a query parameter here; this takes {takes}")
        if name in found:
            raise invalid_field(name, "is given more than once")
        found[name] = value
    return found


class StrictRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known: set[str] = {
            parameter["name"] for parameter in (self.openapi_extra or {}).get("parameters", ())
        }
        for parameter in self.dependant.query_params:
            kind = parameter.field_info.annotation
            is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
            known.update(kind.model_fields if kind and is_model else [parameter.alias])

        async def strictly(request: Request) -> Response:
            check_query(request.scope["query_string"], known)
            response = await handle(request)
            response.raw_headers += getattr(request.state, "reply_headers", ())
            return response

        return strictly


def new_router(tag: str) -> APIRouter:
    return APIRouter(
        tags=[tag], route_class=StrictRoute, generate_unique_id_function=lambda route: route.name
    )


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(content), status, headers, "application/json")
