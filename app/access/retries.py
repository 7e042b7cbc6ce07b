"""The header Idempotency-Key, as routes honour it."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, TypeVar

from fastapi import Depends, Header, Request

from app.access.callers import Caller
from app.errors import invalid_field
from app.storage import idempotency
from app.storage.idempotency import Attempt, Receipt
from app.web.bodies import RawHeaders

T = TypeVar("T")

MAX_KEY_BYTES = 255
REPLAYED = (b"idempotent-replayed", b"true")
_QUOTED = re.compile(rb'"((?:[^"\\]|\\["\\])*)"')

IdempotencyKey = Annotated[
    str | None,
    Header(
        description=f"1 to {MAX_KEY_BYTES} characters. A retry with the same key and body gets the first "
        "reply, and stores nothing."
    ),
]


def key_in(headers: RawHeaders) -> bytes | None:
    """The header's draft standard puts the key in quotes, and most clients do not."""
    if (header := headers.get(b"idempotency-key")) is None:
        return None
    quoted = _QUOTED.fullmatch(header)
    key = re.sub(rb"\\(.)", rb"\1", quoted[1]) if quoted else header
    if not 0 < len(key) <= MAX_KEY_BYTES:
        raise invalid_field(
            "Idempotency-Key", f"must have 1 to {MAX_KEY_BYTES} characters; a UUID is a good one"
        )
    return key


def attempt_at(
    target: str, caller: Caller, key: bytes | None, content: Callable[[], Iterable[bytes | memoryview]]
) -> Attempt:
    """`target` is the request's method and path."""
    digest = key and idempotency.idempotency_digest(key, caller.project, target, caller.name, content())
    return Attempt(digest, caller.project)


class _Once:
    def __init__(self, request: Request, key: bytes | None) -> None:
        self._request, self._key = request, key

    def __call__(self, caller: Caller, store: Callable[[Attempt], T], recall: Callable[[Receipt], T]) -> T:
        """See `Attempt.run`. Call it off the event loop, after the body has been read."""
        request, sent = self._request, getattr(self._request.state, "sent", None)
        target = f"{request.method} {request.scope['route'].path.format(**request.path_params)}"
        content = sent.content if sent else lambda: [request.scope["query_string"]]
        attempt = attempt_at(target, caller, self._key, content)
        result = attempt.run(request.app.state.database, store, recall)
        if attempt.was_replayed:
            request.state.reply_headers = [REPLAYED]
        return result


async def _once(request: Request, idempotency_key: IdempotencyKey = None) -> _Once:
    """The second parameter puts the header into the OpenAPI document."""
    return _Once(request, key_in(dict(request.scope["headers"])))


Once = Annotated[_Once, Depends(_once)]
"""A route's parameter that stores a request at most once. List it after the one that checks the API key."""
