"""One request and its reply, as metrics and logs see them."""

import random
import re
import time
from collections.abc import Awaitable

from starlette.types import Message, Scope, Send

from app.telemetry.logs import RequestLog, request_id
from app.telemetry.metrics import Metrics
from app.web.bodies import RawHeaders

_USABLE_ID = re.compile(rb"[\w.-]{1,64}")
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))


class Exchange:
    __slots__ = ("_id", "_method", "_send", "_start", "status")

    def __init__(self, scope: Scope, headers: RawHeaders, send: Send) -> None:
        self._start, self._send, self.status = time.perf_counter(), send, 0
        self._method = scope["method"] if scope["method"] in _METHODS else "OTHER"
        # A proxy's id is kept, so that its log and ours can be joined.
        given = headers.get(b"x-request-id")
        self._id = (
            given.decode() if given and _USABLE_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"
        )
        request_id.set(self._id)

    def send(self, message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self._id.encode())]
        return self._send(message)

    def finish(self, route: str, metrics: Metrics, log: RequestLog | None) -> None:
        """`route` is the path's pattern: the path itself is a caller's text."""
        seconds, status = time.perf_counter() - self._start, self.status or 500
        metrics.request(self._method, route, status, seconds)
        if log:
            log.add((time.time(), self._id, self._method, route, status, seconds))
