"""Limits the requests that a worker holds, so that overload gives a quick 503 and does not fill memory."""

import asyncio
import gc
import time

from starlette.types import Message, Receive, Scope

from app.errors import Refusal
from app.storage.patience import arrival
from app.web.protocol import STALLED

COLLECT_AFTER_BYTES = 16 << 20
# Small bodies may exceed the limit by this share, so that large ones cannot keep them out.
SMALL_BYTES, SHARE_FOR_SMALL = 1 << 20, 0.25


class Admission:
    def __init__(self, requests: int, body_bytes: int) -> None:
        self.most_requests, self.most_bytes = requests, body_bytes
        self.requests = self.bytes = self._refused_bytes = 0

    def place(self, scope: Scope, receive: Receive) -> "Place":
        return Place(self, scope, receive)

    def note_refused(self, size: int) -> None:
        """Collects garbage after large refusals, whose tracebacks keep their bodies in reference cycles."""
        # The collector would not run soon enough by itself: it counts objects, not bytes.
        self._refused_bytes += size
        if self._refused_bytes > COLLECT_AFTER_BYTES:
            self._refused_bytes = 0
            asyncio.get_running_loop().call_soon(gc.collect)


class Place:
    """A request holds a place while it is read and worked on. Only the event loop uses it, so it has no lock.

    While a request waits for more of its body, only the bytes that it has sent count, so callers who are
    slow or have stalled keep nobody out.
    """

    __slots__ = ("_admission", "_bytes", "_is_whole", "_receive", "_scope")

    def __init__(self, admission: Admission, scope: Scope, receive: Receive) -> None:
        self._admission, self._scope, self._receive = admission, scope, receive
        self._bytes, self._is_whole = 0, False

    def __enter__(self) -> Receive:
        if self._admission.requests >= self._admission.most_requests:
            raise _overloaded()
        self._admission.requests += 1
        return self._counted

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self._admission.note_refused(self._bytes)
        self._admission.requests -= 1
        self._admission.bytes -= self._bytes

    async def _counted(self) -> Message:
        if self._is_whole:
            return await self._receive()  # A streamed reply listens for the caller's hanging up.
        admission = self._admission
        admission.requests -= 1
        try:
            message = await self._receive()
        finally:
            admission.requests += 1
        if size := len(message.get("body", b"")):
            self._add(size)
        if not message.get("more_body"):
            self._is_whole = True
            arrival.set(time.monotonic())
            if self._bytes and admission.requests > admission.most_requests:
                raise _overloaded()
        elif seconds := self._scope.get(STALLED):
            raise Refusal("request_timeout", f"No more of the body arrived for {seconds:g} seconds.")
        return message

    def _add(self, size: int) -> None:
        admission = self._admission
        self._bytes += size
        admission.bytes += size
        room = admission.most_bytes * (1 + SHARE_FOR_SMALL * (self._bytes <= SMALL_BYTES))
        if admission.bytes > max(room, self._bytes):  # A body that is held alone is bounded by its own limit.
            raise _overloaded()


def _overloaded() -> Refusal:
    return Refusal("overloaded", "Too many requests are waiting. Try again shortly.")
