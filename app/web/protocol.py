"""uvicorn's HTTP protocol, with three changes.

- A reply's head is sent together with its body. uvicorn writes the two apart, and for a small reply the
  second system call and packet cost more than the scoring.
- An offer to upgrade, as to HTTP/2, is ignored. uvicorn would serve such a request without its body.
- A caller who stops in the middle of a request, or of reading a reply, is dropped.

This relies on uvicorn's internals, so pyproject.toml caps its version.
"""

import asyncio
import socket
from functools import cache
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.settings import Settings

STALLED = "coverset.stalled"
"""Once a request's body has stopped arriving, its scope holds under this name the seconds that it had."""
MAX_HEAD_BYTES = 1 << 20
CHECKS_IN_A_TIMEOUT = 10


@cache
def _body_timeout() -> float:
    return Settings().body_timeout


class _Joining:
    """A transport that holds back the head of a 200 until more is written, or the reply ends."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            head, self._head = self._head, b""
            self._transport.writelines((head, data))
        elif data.startswith(b"HTTP/1.1 200 "):
            self._head = data
        else:
            self._transport.write(data)

    def flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Protocol(HttpToolsProtocol):
    _is_in_request = False
    """This is true from the first byte of a request until its last."""
    _head_bytes = 0
    _silent_checks = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._joining = _Joining(transport)
        super().connection_made(cast(asyncio.Transport, self._joining))
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux then drops a caller who does not read the reply.
            milliseconds = min(1000 * self.timeout_keep_alive, 2**31 - 1)
            transport.get_extra_info("socket").setsockopt(
                socket.SOL_TCP, socket.TCP_USER_TIMEOUT, milliseconds
            )
        self._check_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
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
        self._head_bytes = self._head_bytes + len(data) if self._is_in_head() else 0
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
        return self._is_in_request and (self.cycle is None or self.cycle.scope is not self.scope)

    def on_message_begin(self) -> None:
        self._is_in_request = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._is_in_request = False
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._joining.flush()
        super().on_response_complete()

    def _check_later(self) -> None:
        self._next_check = self.loop.call_later(_body_timeout() / CHECKS_IN_A_TIMEOUT, self._check)

    def _check(self) -> None:
        """Counts checks and not seconds, so that a pause of our own is not held against the caller."""
        self._check_later()
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if not self._is_in_request:
            # uvicorn starts this timer only after a reply, and stops it at any byte that follows.
            if not is_answering and self.timeout_keep_alive_task is None:
                self.timeout_keep_alive_task = self.loop.call_later(
                    self.timeout_keep_alive, self.timeout_keep_alive_handler
                )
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
