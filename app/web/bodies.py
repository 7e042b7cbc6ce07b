"""Reads request bodies, only after the API key has been checked and never past their size limit."""

import io
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import anyio
from fastapi import Depends, Request
from pydantic import BaseModel
from starlette.types import Receive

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
    kind = content_type(headers)
    check_media_type(kind, bare_file)
    if is_json(kind):
        check_query(request.scope["query_string"], ())
    limit = settings.limit("max_calibration_bytes" if is_json(kind) else "max_file_bytes")
    data = await read_body(headers, request.receive, limit)
    return _remember(request, RequestBody(kind, data, dict(request.query_params)))


def _remember(request: Request, body: RequestBody) -> RequestBody:
    request.state.sent = body  # access/retries.py tells by this whether a retry is the same request.
    return body


async def work_on(request: Request, body: RequestBody, work: Callable[[], T]) -> T:
    """Runs `work` in a thread. Large bodies and files need much memory, so only a few run at once."""
    is_heavy = len(body.body) > SMALL_BODY.value or not is_json(body.content_type)
    return await anyio.to_thread.run_sync(work, limiter=request.app.state.heavy_work if is_heavy else None)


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
