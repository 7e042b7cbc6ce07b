"""A bound on the requests that a worker holds, so that overload is a quick 503 and not a full memory."""

import asyncio
import gc

from starlette.types import Message, Receive

from app.errors import Refusal

COLLECT_AFTER_BYTES = 16 << 20


class Admission:
    def __init__(self, requests: int, body_bytes: int, always_bytes: int = 0) -> None:
        """A body of up to `always_bytes` is never refused for the size of others."""
        self.most_requests, self.most_bytes, self.always_bytes = requests, body_bytes, always_bytes
        self.requests = self.bytes = self._refused_bytes = 0

    def place(self, receive: Receive) -> "Place":
        return Place(self, receive)

    def note_refused(self, size: int) -> None:
        """A refusal's traceback keeps its body in a cycle, and the collector counts objects, not bytes."""
        self._refused_bytes += size
        if self._refused_bytes > COLLECT_AFTER_BYTES:
            self._refused_bytes = 0
            asyncio.get_running_loop().call_soon(gc.collect)


class Place:
    """Held while a request is read and worked on. Used on the event loop only, so it needs no lock."""

    __slots__ = ("_admission", "_bytes", "_receive")

    def __init__(self, admission: Admission, receive: Receive) -> None:
        self._admission, self._receive, self._bytes = admission, receive, 0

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
        message, admission = await self._receive(), self._admission
        size = len(message.get("body", b""))
        self._bytes += size
        admission.bytes += size
        # A body that is held alone is bounded by its own limit.
        if admission.bytes > max(admission.most_bytes, self._bytes) and self._bytes > admission.always_bytes:
            raise _overloaded()
        return message


def _overloaded() -> Refusal:
    return Refusal("overloaded", "Too many requests are waiting. Try again shortly.")
