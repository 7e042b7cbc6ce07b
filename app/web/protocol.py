"""uvicorn's HTTP protocol, with four changes.

- A whole reply can be written at once. ASGI sends head and body apart, and for a small reply the second
  system call and packet cost more than the scoring.
- One timer watches a connection for as long as it lasts. uvicorn sets and cancels one for every request.
- An offer to upgrade, as to HTTP/2, is ignored. uvicorn would serve such a request without its body.
- A caller who stops in the middle of a request, or of reading a reply, is dropped.

This relies on uvicorn's internals, so pyproject.toml caps its version.
"""

import asyncio
import socket
import time
from functools import cache
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from app.settings import Settings

STALLED = "coverset.stalled"
"""Once a request's body has stopped arriving, its scope holds under this name the seconds that it had."""
WRITE_WHOLE = "coverset.write_whole"
"""A scope's state holds `Protocol.write_whole` under this name."""
MAX_HEAD_BYTES = 1 << 20
CHECKS_IN_A_TIMEOUT = 10


@cache
def _body_timeout() -> float:
    return Settings().body_timeout


class Protocol(HttpToolsProtocol):
    _is_in_request = False
    """This is true from the first byte of a request until its last."""
    _head_bytes = 0
    _silent_checks = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {WRITE_WHOLE: self.write_whole}
        self._idle_since = time.monotonic()
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux then drops a caller who does not read the reply.
            milliseconds = min(1000 * self.timeout_keep_alive, 2**31 - 1)
            transport.get_extra_info("socket").setsockopt(
                socket.SOL_TCP, socket.TCP_USER_TIMEOUT, milliseconds
            )
        self._check_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)
        self.app_state = {}  # It refers to this object, which would otherwise wait for the collector.

    def data_received(self, data: bytes) -> None:
        self._silent_checks = 0
        try:
            while data := self._parse(data):
                pass
        except httptools.HttpParserError:
            self.logger.warning("Invalid HTTP request received.")
            self.send_400_response("Invalid HTTP request received.")

    def _parse(self, data: bytes) -> bytes:
        """Feeds the parser. Returns the bytes that a new parser must be fed, if an upgrade was offered."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            # The parser has stopped after the head. A new one gets the request as if it had made no offer.
            head = self._head_without_upgrade()
            self.parser = httptools.HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # uvicorn sets this too.
            return head + data[upgrade.args[0] :]
        self._head_bytes = self._head_bytes + len(data) if self._is_in_request and self._is_in_head() else 0
        if self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The request's headers have more than {MAX_HEAD_BYTES:,} bytes.")
        return b""

    def _head_without_upgrade(self) -> bytes:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            raise httptools.HttpParserError
        headers = (b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(headers))

    def _is_in_head(self) -> bool:
        return self.cycle is None or self.cycle.scope is not self.scope

    def on_message_begin(self) -> None:
        self._is_in_request = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._is_in_request, self._idle_since = False, time.monotonic()
            super().on_message_complete()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle  # `self.cycle` is the newest request, which may be waiting for its turn.
        super()._start_asgi_task(cycle, app)

    def write_whole(self, headers: list[tuple[bytes, bytes]], body: bytes) -> bool:
        """Answers the running request with a 200. The headers are not checked, so no caller may choose them.

        Returns False, having done nothing, if the connection is in any state that needs uvicorn's care.
        """
        cycle = self._answering
        if self.flow.write_paused or cycle.disconnected or not cycle.keep_alive:
            return False
        lines = b"\r\n".join(map(b": ".join, cycle.default_headers + headers))
        self.transport.writelines((b"HTTP/1.1 200 OK\r\n%b\r\n\r\n" % lines, body))
        cycle.response_started = cycle.response_complete = True
        self.on_response_complete()
        return True

    def on_response_complete(self) -> None:
        self._idle_since = time.monotonic()
        if self.pipeline:
            super().on_response_complete()
        elif self.flow.read_paused and not self.transport.is_closing():
            self.flow.resume_reading()

    def _check_later(self) -> None:
        self._next_check = self.loop.call_later(_body_timeout() / CHECKS_IN_A_TIMEOUT, self._check)

    def _check(self) -> None:
        """Counts checks and not seconds, so that a pause of our own is not held against the caller."""
        self._check_later()
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if not self._is_in_request:
            if not is_answering and time.monotonic() - self._idle_since >= self.timeout_keep_alive:
                self.transport.close()
        elif self.flow.read_paused or (is_answering and self._owes_a_reply_first()):
            self._silent_checks = 0
        elif self._silent_checks < CHECKS_IN_A_TIMEOUT:
            self._silent_checks += 1
        elif is_answering:
            # Wakes whoever reads the body, so that the refusal is sent and logged like any other.
            self.cycle.scope[STALLED] = _body_timeout()  # type: ignore[literal-required]
            self.cycle.keep_alive = False
            self.cycle.message_event.set()
        else:
            self.transport.close()

    def _owes_a_reply_first(self) -> bool:
        """The caller may be waiting for a "100 Continue", or for the reply to its previous request."""
        return self.cycle.waiting_for_100_continue or self._is_in_head() or bool(self.pipeline)
