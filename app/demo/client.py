"""The demo's HTTP client. It uses only the public API, so it works against any running service."""

from typing import Any

import httpx

from app.web.loopback import is_loopback

Json = dict[str, Any]


class DemoError(Exception):
    """The service was unreachable or refused a step. The message is meant for the user."""


def connect(url: str, key: str | None) -> httpx.Client:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise DemoError(f"{url!r} is not a URL: {error}") from error
    if address.scheme not in ("http", "https") or not address.host:
        raise DemoError(f"{url!r} is not an HTTP URL. Give one such as http://localhost:8000.")
    return httpx.Client(
        base_url=address,
        headers={b"Authorization": f"Bearer {key}".encode()} if key else None,
        timeout=60,
        # A proxy named in the environment cannot reach this machine's loopback.
        trust_env=not is_loopback(address.host),
        # SSL_CERT_FILE must count even then, for a TLS proxy with a certificate of its own making.
        verify=httpx.create_ssl_context(trust_env=address.scheme == "https"),
    )


def service_url(url: str) -> str:
    """Drops a final /v1, which people often add, unless the service really is under that sub-path."""
    url = url.rstrip("/")
    if url.endswith("/v1"):
        with connect(url, None) as client:
            try:
                send(client, "GET", "/healthz")
            except DemoError:
                return url.removesuffix("/v1")
    return url


def send(client: httpx.Client, method: str, path: str, **fields: Any) -> Json:
    """Sends a request and returns its reply. The fields are the query of a GET, and otherwise the body."""
    query, body = (fields, None) if method == "GET" else (None, fields)
    try:
        response = client.request(method, path, params=query, json=body)
    except httpx.HTTPError as error:
        raise DemoError(
            f"Cannot reach Coverset at {client.base_url} ({error}). "
            "Start it with `coverset serve`, or pass its address with --url."
        ) from error

    if not response.headers.get("Content-Type", "").startswith(
        "application/json" if response.is_success else "application/problem+json"
    ):
        raise DemoError(
            f"The server at {client.base_url} does not look like Coverset: "
            f"it answered {method} {path} with {response.status_code} {response.reason_phrase}."
        )
    reply: Json = response.json()
    if not response.is_success:
        hint = " Set COVERSET_ADMIN_KEY to the service's key." if response.status_code == 401 else ""
        raise DemoError(f"{method} {path} was refused ({response.status_code}): {reply.get('detail')}{hint}")
    return reply
