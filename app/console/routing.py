"""What every console route shares: who may see it, where forms may come from, and errors as pages."""

from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.datastructures import QueryParams
from fastapi.requests import HTTPConnection
from fastapi.routing import APIRoute

from app.access.authentication import Needs, check_scope
from app.access.callers import Permission
from app.access.projects import HEADER
from app.console import cookie
from app.console.rendering import redirect, render
from app.errors import Refusal
from app.web.bodies import SMALL_BODY, read_body
from app.web.problems import STATUS, as_refusal
from app.web.root_path import root_of

PAGE = 25  # The rows that a page lists.


class SignedIn(Needs):
    """Accepts a session cookie, or an API key. It guards the pages, and the lab's endpoint in the API."""

    async def __call__(self, request: HTTPConnection) -> Any:
        state = request.app.state
        if "authorization" in request.headers:
            caller = await state.access.authorize(dict(request.scope["headers"]), ())
        else:
            caller = await run_in_threadpool(state.sessions.caller, cookie.read(request, "session"))
            chosen = request.headers.get(HEADER)
            if caller.is_operator:
                request.state.projects = names = await run_in_threadpool(state.projects.names)
                if chosen is None and (remembered := cookie.read(request, "project")) in names:
                    chosen = remembered
            if chosen is not None:
                caller = await state.access.choose(caller, chosen)
        request.state.visitor = caller
        return check_scope(caller, self.any_of)


def visitor(*any_of: Permission) -> Any:
    return Depends(SignedIn(any_of))


def _check_own_site(request: Request) -> None:
    """Refuses a form from another site, by headers that the browser sets and a page cannot change."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin", "")
    if not (site == "same-origin" if site else origin.partition("://")[2] == request.headers.get("host")):
        raise Refusal("forbidden", "This form was not sent from the console's own pages.")


class PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def as_page(request: Request) -> Response:
            try:
                if request.method == "POST":
                    _check_own_site(request)
                return await handle(request)
            except Exception as error:
                refusal = as_refusal(error)
            if refusal.code == "unauthorized":
                path = request.scope["path"].removeprefix(root_of(request))
                here = f"{path}?{request.url.query}".rstrip("?")
                return redirect("/sign-in", next=here if request.method == "GET" and here != "/" else None)
            return render(request, "error", refusal, heading=HTTPStatus(STATUS[refusal.code]).phrase)

        return as_page


def pages() -> APIRouter:
    return APIRouter(route_class=PageRoute, include_in_schema=False)


def filled(fields: QueryParams) -> dict[str, str]:
    """Drops the empty fields, which a browser sends although the user left them unset."""
    return {name: value for name, value in fields.items() if value}


async def _read_form(request: Request) -> QueryParams:
    return QueryParams(await read_body(dict(request.scope["headers"]), request.receive, SMALL_BODY))


FORM = Depends(_read_form)
