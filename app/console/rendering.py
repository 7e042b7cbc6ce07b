"""From a template to a reply. Everything is escaped, and the policy below lets no inline code run."""

from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from app.console import charts, formats

STATIC = Path(__file__).with_name("static")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def link(path: str, **query: Any) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(formats.FILTERS)
_templates.globals.update(link=link, charts=charts)


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    visitor = getattr(request.state, "visitor", None)
    html = _templates.get_template(f"{template}.html").render({"visitor": visitor, "error": None} | values)
    return HTMLResponse(html, status, HEADERS)


def redirect(path: str, **query: Any) -> RedirectResponse:
    return RedirectResponse(link(path, **query), 303, HEADERS)
