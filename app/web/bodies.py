"""Reads request bodies, only after the API key has been checked and never past their size limit."""

import io
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import anyio
from fastapi import Depends, Request
from pydantic import BaseModel
from starlette.datastructures import QueryParams
from starlette.types import Receive, Scope

from app.errors import Limit, Refusal, quote
from app.inputs import documents
from app.inputs.request_body import RequestBody, check_media_type, is_json
from app.settings import Settings
from app.web.routing import check_query

T = TypeVar("T")
RawHeaders = Mapping[bytes, bytes]

SMALL_BODY = Limit(1 << 20, "bytes")


def content_type(headers: RawHeaders) -> str:
    return headers.get(b"content-type", b"").decode("latin-1")


async def read_body(headers: RawHeaders, receive: Receive, limit: Limit) -> bytes:
    if headers.get(b"content-encoding", b"identity") != b"identity":
        raise Refusal(
            "unsupported_media_type",
            "Content-Encoding is not supported. A gzipped text file needs no such header.",
        )
    # A declared length is refused before a byte is read; a chunked body, as soon as it passes the limit.
    limit.check(int(headers.get(b"content-length", 0)))
    body = io.BytesIO()  # It grows in place, and gives up its bytes without a copy.
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise Refusal("unreadable_body", "The caller hung up before the body was complete.")
        piece = message.get("body", b"")
        limit.check(body.tell() + len(piece))
        if not (body.tell() or message.get("more_body")):
            return bytes(piece)
        body.write(piece)
        if not message.get("more_body"):
            return body.getvalue()


async def read_rows(request: Request, settings: Settings, bare_file: bool = False) -> RequestBody:
    """Reads a body that holds many rows, as JSON or as a file."""
    headers = dict(request.scope["headers"])
    return _remember(
        request, await receive_rows(request.scope, headers, request.receive, settings, bare_file)
    )


async def receive_rows(
    scope: Scope, headers: RawHeaders, receive: Receive, settings: Settings, bare_file: bool
) -> RequestBody:
    """As `read_rows`, for a route that is served outside FastAPI."""
    kind, query = content_type(headers), scope["query_string"]
    check_media_type(kind, bare_file)
    if query and is_json(kind):
        check_query(query, ())
    limit = settings.limit("max_calibration_bytes" if is_json(kind) else "max_file_bytes")
    return RequestBody(
        kind, await read_body(headers, receive, limit), dict(QueryParams(query)) if query else {}
    )


def _remember(request: Request, body: RequestBody) -> RequestBody:
    request.state.sent = body  # access/retries.py tells by this whether a retry is the same request.
    return body


def forget_body(scope: Scope) -> None:
    """A scope outlives its request in reference cycles, and the collector counts objects, not bytes."""
    scope.get("state", {}).pop("sent", None)


async def work_on(request: Request, body: RequestBody, work: Callable[[], T]) -> T:
    """Runs `work` in a thread. Large bodies and files need much memory, so only a few run at once."""
    return await anyio.to_thread.run_sync(
        work, limiter=request.app.state.heavy_work if is_heavy(body) else None
    )


def is_heavy(body: RequestBody) -> bool:
    return len(body.body) > SMALL_BODY.value or not is_json(body.content_type)


async def read_json(request: Request, limit: Limit) -> bytes:
    headers = dict(request.scope["headers"])
    if not is_json(kind := content_type(headers)):
        raise Refusal(
            "unsupported_media_type", f"The body is {quote(kind)}. Send 'Content-Type: application/json'."
        )
    return await read_body(headers, request.receive, limit)


def json_body(model: type[BaseModel]) -> Any:
    """Makes a dependency that gives the validated body. List it after the one that checks the API key."""
    # The body may be left out only if every field is optional.
    absent = b"" if any(field.is_required() for field in model.model_fields.values()) else b"{}"

    async def read(request: Request) -> BaseModel:
        data = await read_json(request, SMALL_BODY)
        _remember(request, RequestBody("application/json", data, {}))
        return documents.validate(model, documents.values(documents.members(data or absent)))

    return Depends(read)
