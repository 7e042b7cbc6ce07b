"""The real ASGI application inside the test's own process, with its lifespan and without a socket."""

import math
from contextlib import ExitStack, contextmanager

import anyio
import httpx
from anyio.from_thread import start_blocking_portal
from typer.testing import CliRunner

from app.cli import main
from app.main import Application
from app.settings import Settings
from tests.support.api import Api
from tests.support.server import ADMIN_KEY


class InProcess:
    """As a context manager, it serves inside the block. Its clients are those that a `Server` has.

    Requests from several threads share one event loop, as they do in a server. What the application logs
    appears in pytest's report of a failed test.
    """

    url = "http://127.0.0.1"

    def __init__(self, database, *, admin_key=ADMIN_KEY, **settings):
        self.database = database
        self.admin_key = admin_key
        # Every setting is given, so that none comes from a COVERSET_* variable of whoever runs the tests.
        defaults = {name: field.default for name, field in Settings.model_fields.items()}
        given = {"database_url": database.url, "admin_key": admin_key, "log_requests": False, **settings}
        self._settings = Settings(**defaults | given)

    def __enter__(self):
        _migrate(self.database)
        application = Application(self._settings)
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(_lifespan(portal, application))
            options = {"base_url": self.url, "transport": _Transport(portal, application), "trust_env": False}
            key = {"Authorization": f"Bearer {self.admin_key}"} if self.admin_key else {}
            self.anonymous = stack.enter_context(httpx.Client(**options))
            self.client = stack.enter_context(httpx.Client(headers=key, **options))
            self.api = Api(self.client)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()


def _migrate(database):
    variables = {f"COVERSET_{name.upper()}": None for name in Settings.model_fields}
    variables["COVERSET_DATABASE_URL"] = database.url
    done = CliRunner().invoke(main, ["migrate"], env=variables, catch_exceptions=False)
    assert done.exit_code == 0, done.output


@contextmanager
def _lifespan(portal, application):
    tell, told = anyio.create_memory_object_stream(math.inf)
    answer, answered = anyio.create_memory_object_stream(math.inf)

    async def run():
        with tell, told, answer:
            await application({"type": "lifespan", "state": {}}, told.receive, answer.send)

    def announce(event):
        portal.call(tell.send, {"type": f"lifespan.{event}"})
        reply = portal.call(answered.receive)
        assert reply["type"] == f"lifespan.{event}.complete", reply

    with answered:
        portal.start_task_soon(run)
        announce("startup")
        try:
            yield
        finally:
            announce("shutdown")


class _Transport(httpx.BaseTransport):
    """Carries the requests of a blocking client to the event loop in which the application runs."""

    def __init__(self, portal, application):
        self._portal = portal
        self._asgi = httpx.ASGITransport(application)

    def handle_request(self, request):
        request.read()
        # The timeout only ends a hang.
        return self._portal.start_task_soon(self._exchange, request).result(timeout=120)

    async def _exchange(self, request):
        response = await self._asgi.handle_async_request(request)
        body = b"".join([part async for part in response.aiter_raw()])
        return httpx.Response(response.status_code, headers=response.headers, stream=httpx.ByteStream(body))
