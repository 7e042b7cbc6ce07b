"""The console over plain HTTP, and what every page must satisfy, checked wherever a test reads one."""

import re
from dataclasses import dataclass

import httpx
from bs4 import BeautifulSoup

from tests.support.server import Server

COOKIE = "coverset_session"
_PYTHON_SPELLING = re.compile(r"\b(None|nan|inf|Infinity|True|False)\b|\bnp\.|Decimal\(")


def page(response, *status):
    """The parsed page; 200 unless other statuses are given."""
    where = f"{response.request.method} {str(response.url)[:200]}"
    assert response.status_code in (status or (200,)), f"{where}: {response.status_code}"
    assert response.headers["content-type"] == "text/html; charset=utf-8", where
    _check_headers(response.headers)
    found = BeautifulSoup(response.text, "html.parser")
    assert len(found.find_all("h1")) == 1, where
    assert bool(found.find(id="problem").find(role="alert")) == response.is_error, where
    for tag in found.find_all():
        _check_tag(tag, where)
    return found


def _check_headers(headers):
    policy = dict(part.split(maxsplit=1) for part in headers["content-security-policy"].split(";"))
    assert set(policy.values()) == {"'none'", "'self'"}
    assert [policy[name] for name in ("default-src", "base-uri", "frame-ancestors")] == ["'none'"] * 3
    assert policy["form-action"] == "'self'"
    assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")


def _check_tag(tag, where):
    assert tag.name != "style", where
    assert tag.name != "script" or tag["src"].startswith("/static/"), where
    for name, value in tag.attrs.items():
        assert not name.startswith(("on", "style")), (where, tag)
        if name in ("href", "src", "action"):
            assert re.match(r"#|/(?![/\\])", value), (where, tag)
        if tag.name in ("rect", "line", "circle", "text") and isinstance(value, str) and value.endswith("%"):
            assert -0.01 <= float(value[:-1]) <= 100.01, (where, tag)


def text(element):
    return " ".join(element.get_text(" ").split())


def figures(found):
    """The page's headline figures, by their titles."""
    return {text(stat.dt): text(stat.find(class_="figure")) for stat in found.find_all(class_="stat")}


def python_spellings(found):
    """Values that reached the reader unformatted. JSON and the service's own sentences do not count."""
    return [
        str(piece)
        for piece in found.main.strings
        if _PYTHON_SPELLING.search(piece)
        and not piece.find_parent("pre")
        and not piece.find_parent(class_="notice")
    ]


def sent_to(response):
    assert response.status_code == 303, response.status_code
    return response.headers["location"]


@dataclass
class Visitor:
    """Sends what a browser on the console's own pages would. The cookie is never updated by a reply."""

    server: Server
    token: str | None = None

    def request(self, method, path, headers=None, **content):
        """A header given as None is left out."""
        own = {"Origin": self.server.url, "Cookie": self.token and f"{COOKIE}={self.token}"}
        sent = {name: value for name, value in (own | (headers or {})).items() if value is not None}
        # Not through the server's own clients, which other tests share and which would keep the cookie.
        with httpx.Client(base_url=self.server.url, trust_env=False, verify=False, timeout=60) as client:
            return client.request(method, path, headers=sent, **content)

    def get(self, path, **query):
        return self.request("GET", path, params=query or None)

    def post(self, path, headers=None, **fields):
        return self.request("POST", path, headers, data=fields)

    def see(self, path, **query):
        return page(self.get(path, **query))

    def is_signed_in(self):
        response = self.get("/lab")
        if response.status_code != 200:
            assert sent_to(response).startswith("/sign-in")
        return response.status_code == 200


def signed_in(server, key=None):
    """With the admin key, unless another is given."""
    response = Visitor(server).post("/sign-in", key=key["secret"] if key else server.admin_key)
    return Visitor(server, response.cookies[COOKIE])
