"""HTTP written by hand, for requests that no client library would send."""

import json
import socket
from http.client import HTTPResponse

from tests.support.system import wait_until


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


def head(server, path, length=None, *more, method="POST"):
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {server.admin_key}"]
    lines += ["Content-Type: application/json", *more]
    lines += [] if length is None else [f"Content-Length: {length}"]
    return "\r\n".join([*lines, "", ""]).encode()


def read_reply(caller):
    """The status and the JSON body of the next reply."""
    reply = HTTPResponse(caller)
    reply.begin()
    return reply.status, json.loads(reply.read())


def is_closed(caller):
    """Whether the server has closed a connection that has nothing left to read."""
    timeout = caller.gettimeout()
    caller.setblocking(False)
    try:
        return caller.recv(1, socket.MSG_PEEK) == b""
    except BlockingIOError:
        return False
    except ConnectionError:
        return True
    finally:
        caller.settimeout(timeout)


def wait_closed(caller):
    wait_until(lambda: is_closed(caller), "the server to close the connection", timeout=30)
