"""Reading request bodies: after the key is checked, and never past their limit."""

from collections.abc import Callable, Mapping
from typing import Any

from fastapi import Depends, Request
from pydantic import BaseModel
from starlette.types import Receive

from app.errors import Refusal, quote
from app.inputs import documents

RawHeaders = Mapping[bytes, bytes]

MAX_SMALL_BODY = 1 << 20


def media_type(headers: RawHeaders) -> str:
    return headers.get(b"content-type", b"").partition(b";")[0].strip().lower().decode("latin-1")


def check_json(headers: RawHeaders) -> None:
    if (kind := media_type(headers)) not in ("application/json", ""):
        raise Refusal(
            "unsupported_media_type", f"The body is {quote(kind)}. Send 'Content-Type: application/json'."
        )


async def read_body(
    headers: RawHeaders,
    receive: Receive,
    limit: int,
    setting: str | None = None,
    on_chunk: Callable[[int], None] | None = None,
) -> bytes:
    if headers.get(b"content-encoding", b"identity") != b"identity":
        raise Refusal("unsupported_media_type", "Content-Encoding is not supported. Send the body as it is.")
    chunks, size = [], 0
    # A declared length is refused before a byte is read; a chunked body, as soon as it passes the limit.
    if int(headers.get(b"content-length", 0)) <= limit:
        while size <= limit:
            message = await receive()
            if message["type"] != "http.request":
                raise Refusal("unreadable_body", "The caller hung up before the body was complete.")
            chunk = message.get("body", b"")
            chunks.append(chunk)
            size += len(chunk)
            if on_chunk and size <= limit:
                on_chunk(len(chunk))
            if size <= limit and not message.get("more_body"):
                return b"".join(chunks)
    remedy = f" Send less, or raise COVERSET_{setting.upper()}." if setting else ""
    raise Refusal("too_large", f"The body is larger than {limit:,} bytes.{remedy}")


async def read_json(request: Request, limit: int, setting: str | None = None) -> bytes:
    headers = dict(request.scope["headers"])
    check_json(headers)
    return await read_body(headers, request.receive, limit, setting)


def json_body(model: type[BaseModel]) -> Any:
    """A dependency that gives the validated body. List it after the one that checks the key."""
    # No body at all will do only where every field is optional.
    absent = b"" if any(field.is_required() for field in model.model_fields.values()) else b"{}"

    async def read(request: Request) -> BaseModel:
        body = await read_json(request, MAX_SMALL_BODY)
        return documents.validate(model, documents.values(documents.members(body or absent)))

    return Depends(read)
