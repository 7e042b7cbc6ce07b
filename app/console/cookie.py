"""The cookies that carry a session's token, and the project that the operator chose.

The browser sends them to nothing outside our sub-path.
"""

from typing import Literal

from fastapi import Response
from fastapi.requests import HTTPConnection

from app.access.sessions import LIFETIME
from app.web.root_path import root_of

Kind = Literal["session", "project"]


def read(request: HTTPConnection, kind: Kind) -> str | None:
    return request.cookies.get(_name(request, kind))


def write(request: HTTPConnection, response: Response, kind: Kind, value: str) -> None:
    response.set_cookie(
        _name(request, kind),
        value,
        # A choice that lapsed by itself would send the next form to another project.
        max_age=int(LIFETIME.total_seconds()) if kind == "session" else None,
        path=_path(request),
        httponly=True,
        samesite="lax",
        # Behind a TLS proxy, only the browser knows the scheme.
        secure=request.headers.get("origin", "").startswith("https:"),
    )


def delete(request: HTTPConnection, response: Response) -> None:
    response.delete_cookie(_name(request, "session"), _path(request))


def _name(request: HTTPConnection, kind: Kind) -> str:
    # The name includes the sub-path, so that the cookie of a Coverset at a parent path cannot hide ours.
    return f"coverset_{kind}" + root_of(request).replace("/", ".")


def _path(request: HTTPConnection) -> str:
    return root_of(request) or "/"
