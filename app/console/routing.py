"""What every console route shares: who may see it, where forms may come from, and errors as pages."""

from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.datastructures import QueryParams
from fastapi.requests import HTTPConnection
from fastapi.routing import APIRoute

from app.access.authentication import Needs, check_scope
from app.access.callers import Caller, Permission
from app.access.projects import HEADER
from app.console import cookie
from app.console.rendering import redirect, render
from app.errors import Refusal, quote
from app.storage.paging import Paging
from app.storage.tables import DEFAULT_PROJECT
from app.web.bodies import SMALL_BODY, read_body
from app.web.problems import STATUS, as_refusal
from app.web.root_path import root_of

PAGE = 25  # The rows that a page lists.


class SignedIn(Needs):
    """Accepts a session cookie, or an API key. It guards the pages, and the export in the API."""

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
        if request.scope["method"] == "POST" and self.any_of:
            _check_same_project(request, caller)
        return check_scope(caller, self.any_of)


def _check_same_project(request: HTTPConnection, caller: Caller) -> None:
    if (shown := request.query_params.get("project", DEFAULT_PROJECT)) != caller.project:
        raise Refusal(
            "precondition_failed",
            f"Nothing was stored: this form was for the project {quote(shown)}, and this browser has since "
            f"switched to {quote(caller.project)}. Switch back in another tab, and send it again.",
        )


def visitor(*any_of: Permission) -> Any:
    return Depends(SignedIn(any_of))


# A page's parameter of one of these types is the visitor, who has been checked for the scope.
Admin = Annotated[Caller, visitor("admin")]
Auditor = Annotated[Caller, visitor("audit")]
Calibrator = Annotated[Caller, visitor("calibrate")]
Reader = Annotated[Caller, visitor("audit", "calibrate")]


def is_from_script(request: Request) -> bool:
    """Whether `forms.js` sent the request, and will keep the page and its input if it is refused."""
    return "x-requested-with" in request.headers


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
                response = await handle(request)
                if response.status_code == HTTPStatus.SEE_OTHER and is_from_script(request):
                    response.status_code = HTTPStatus.NO_CONTENT  # The script goes to the Location itself.
                return response
            except Exception as error:
                refusal = as_refusal(error)
            if refusal.code != "unauthorized":
                return _error_page(request, refusal)
            if request.method == "POST" or is_from_script(request):
                return sign_in_again(request, "Your sign-in has expired, so nothing was done.")
            path = request.scope["path"].removeprefix(root_of(request))
            here = f"{path}?{request.url.query}".rstrip("?")
            return redirect("/sign-in", next=here if here != "/" else None)

        return as_page


def _error_page(request: Request, refusal: Refusal) -> Response:
    return render(request, "error", refusal, heading=HTTPStatus(STATUS[refusal.code]).phrase)


def sign_in_again(request: Request, reason: str) -> Response:
    """Asks for the key where the visitor is, since a redirect would lose what they have entered."""
    return render(request, "expired", Refusal("unauthorized", reason), has_script=is_from_script(request))


def wrong_address(request: Request) -> Response:
    return _error_page(request, Refusal("not_found", "There is no page at this address. Check its spelling."))


def pages() -> APIRouter:
    return APIRouter(route_class=PageRoute, include_in_schema=False)


def filled(fields: QueryParams) -> dict[str, str]:
    """Drops the empty fields, which a browser sends although the user left them unset."""
    return {name: value for name, value in fields.items() if value}


def page_at(cursor: str | None = None) -> Paging:
    return Paging(limit=PAGE, cursor=cursor)


async def _read_form(request: Request) -> QueryParams:
    return QueryParams(await read_body(dict(request.scope["headers"]), request.receive, SMALL_BODY))


Form = Annotated[QueryParams, Depends(_read_form)]
Listed = Annotated[Paging, Depends(page_at)]
