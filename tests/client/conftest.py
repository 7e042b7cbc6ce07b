"""Clients for the shared server, on SQLite."""

import httpx
import pytest

from coverset_client import Client
from coverset_client.cli import main


class Wire(httpx.HTTPTransport):
    """A real connection that notes its requests. `after` runs once each has been answered, and may fail."""

    def __init__(self):
        super().__init__(verify=False)
        self.sent, self.after = [], lambda: None

    def handle_request(self, request):
        self.sent.append(request)
        reply = super().handle_request(request)
        reply.read()
        self.after()
        return httpx.Response(reply.status_code, headers=reply.headers, content=reply.content)

    def lose_replies(self, *numbers):
        """The service stores these requests, counted from now on and from 1, and the client never hears."""
        start = len(self.sent)

        def after():
            if len(self.sent) - start in numbers:
                raise httpx.ReadError("The connection was reset")

        self.after = after


@pytest.fixture
def service(shared_server):
    return shared_server()


@pytest.fixture
def tight(shared_server):
    """A service whose limits make small inputs go in many pieces."""
    return shared_server(max_items=7, max_outcomes=7)


@pytest.fixture
def wire():
    return Wire()


@pytest.fixture
def connect(wire):
    yield lambda server, **options: Client(server.url, key=server.admin_key, transport=wire, **options)
    wire.close()


@pytest.fixture
def client(connect, service):
    return connect(service)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `coverset-client` in the test's folder. Gives its exit status, and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def run(server, *arguments, key=None):
        monkeypatch.setenv("COVERSET_URL", server.url)
        monkeypatch.setenv("COVERSET_KEY", key or server.admin_key)
        status = main([*map(str, arguments)])
        return status, "".join(capsys.readouterr())

    return run
