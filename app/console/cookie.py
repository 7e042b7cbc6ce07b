"""The cookie that carries a session's token. The browser sends it to nothing outside our sub-path."""

from fastapi import Response
from fastapi.requests import HTTPConnection

from app.access.sessions import LIFETIME
from app.web.root_path import root_of


def read(request: HTTPConnection) -> str | None:
    return request.cookies.get(_name(request))


def write(request: HTTPConnection, response: Response, token: str) -> None:
    response.set_cookie(
        _name(request),
        token,
        max_age=int(LIFETIME.total_seconds()),
        path=_path(request),
        httponly=True,
        samesite="lax",
        # Behind a TLS proxy, only the browser knows the scheme.
        secure=request.headers.get("origin", "").startswith("https:"),
    )


def delete(request: HTTPConnection, response: Response) -> None:
    response.delete_cookie(_name(request), _path(request))


def _name(request: HTTPConnection) -> str:
    # The name includes the sub-path, so that the cookie of a Coverset at a parent path cannot hide ours.
    return "coverset_session" + root_of(request).replace("/", ".")


def _path(request: HTTPConnection) -> str:
    return root_of(request) or "/"
