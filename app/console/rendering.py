"""Renders templates as replies. Everything is escaped, and the security policy lets no inline code run."""

from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from app.console import charts, formats
from app.errors import Refusal
from app.feedback.alarms.records import finding
from app.storage.tables import DEFAULT_PROJECT
from app.web.problems import STATUS
from app.web.root_path import root_of

STATIC = Path(__file__).with_name("static")
TRAIL = 50
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _with_query(path: str, query: dict[str, Any]) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


@cache
def _templates(root: str) -> jinja2.Environment:
    def link(path: str, **query: Any) -> str:
        """Templates write all our addresses with this, so that they work under a sub-path."""
        return root + _with_query(path, query)

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(formats.FILTERS, finding=finding)
    templates.globals.update(link=link, charts=charts)
    return templates


def render(request: Request, template: str, error: Refusal | None = None, **values: Any) -> HTMLResponse:
    status, root = STATUS[error.code] if error else 200, root_of(request)
    shared = {name: getattr(request.state, name, ()) for name in ("visitor", "projects")} | {"error": error}

    def target(path: str, **query: Any) -> str:
        """Gives the address that a form posts to. It names the project, in case another tab switches."""
        project = request.state.visitor.project
        return root + _with_query(path, query | {"project": None if project == DEFAULT_PROJECT else project})

    shared |= {"target": target, "pager": partial(_pager, request)}
    return HTMLResponse(
        _templates(root).get_template(f"{template}.html").render(shared | values), status, HEADERS
    )


def _pager(request: Request, next_cursor: str | None) -> dict[str, str]:
    """Links to a list's other pages. Cursors only lead on, so an address carries those before it."""
    query = dict(request.query_params)
    cursor, trail = query.pop("cursor", None), query.pop("trail", "").split()

    def address(cursors: list[str]) -> str:
        *earlier, last = cursors or [""]
        return _with_query(
            request.scope["path"], query | {"cursor": last, "trail": " ".join(earlier[-TRAIL:])}
        )

    links = {"Newest": address([])} if trail else {}
    links |= {"Newer": address(trail)} if cursor else {}
    return links | ({"Older": address([*trail, *filter(None, [cursor]), next_cursor])} if next_cursor else {})


def redirect(path: str, **query: Any) -> RedirectResponse:
    """Redirects to one of our own paths. `web/root_path.py` puts the sub-path before every `Location`."""
    return RedirectResponse(_with_query(path, query), 303, HEADERS)
