"""Times each request and gives it an id, then passes it on to the metrics and the log."""

import random
import re
import threading
import time
from collections import deque
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager

from starlette.types import Message, Scope, Send

from app.storage.periodic import every
from app.telemetry.logs import Finished, RequestLog, request_id
from app.telemetry.metrics import Metrics
from app.web.bodies import RawHeaders
from app.web.protocol import WRITE_WHOLE

FLUSH_SECONDS = 0.1
_USABLE_ID = re.compile(rb"[\w.-]{1,64}")
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))


class Exchange:
    __slots__ = ("_id", "_send", "_start", "status")

    def __init__(self, headers: RawHeaders, send: Send) -> None:
        self._start, self._send, self.status = time.perf_counter(), send, 0
        # A proxy's id is kept, so that its log and ours can be joined.
        given = headers.get(b"x-request-id")
        self._id = given.decode() if given and _USABLE_ID.fullmatch(given) else random.randbytes(8).hex()
        request_id.set(self._id)

    def send(self, message: Message) -> Awaitable[None]:
        if not self.status:
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self._id.encode())]
        return self._send(message)

    async def reply(self, scope: Scope, body: bytes, headers: list[tuple[bytes, bytes]]) -> None:
        """Sends a whole 200, in one write if the server can."""
        self.status = 200
        headers += (b"content-length", b"%d" % len(body)), (b"x-request-id", self._id.encode())
        write = scope.get("state", {}).get(WRITE_WHOLE)
        if not (write and write(headers, body)):
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
            await self._send({"type": "http.response.body", "body": body})

    def finish(self, method: str, route: str) -> Finished:
        ms = int((time.perf_counter() - self._start) * 1e5) / 100
        return Finished(
            time.time(), self._id, method if method in _METHODS else "OTHER", route, self.status or 500, ms
        )


class Journal:
    """Passes finished requests to the metrics and the log in bulk, which is far cheaper than one by one."""

    def __init__(self, metrics: Metrics, log: RequestLog | None) -> None:
        self._metrics, self._log = metrics, log
        self._finished: deque[Finished] = deque()
        self._lock = threading.Lock()
        self.add = self._finished.append

    def scrape(self, project: str) -> bytes:
        self._flush()
        return self._metrics.text(project)

    @contextmanager
    def running(self) -> Iterator[None]:
        # The log has its own thread, so that a blocked standard error cannot stop the metrics.
        with every(FLUSH_SECONDS, self._write_log), every(FLUSH_SECONDS, self._flush):
            yield

    def _flush(self) -> None:
        with self._lock:
            finished = [self._finished.popleft() for _ in range(len(self._finished))]
            self._metrics.requests(finished)
            if self._log:
                self._log.add(finished)

    def _write_log(self) -> None:
        if self._log:
            self._log.flush()
