"""Fixtures. A test that uses `api`, `server`, `database` or `database_kind` runs on both databases.

Prefer the shared server: starting one takes over a second. Under xdist each worker has its own.
"""

from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import server as launcher  # noqa: E402
from tests.support.database import Database  # noqa: E402
from tests.support.postgres import Postgres, find_binaries  # noqa: E402
from tests.support.server import Server  # noqa: E402
from tests.support.system import unavailable  # noqa: E402

launcher.FORKING = True


@pytest.fixture(scope="session")
def postgres_binaries():
    return find_binaries() or unavailable(
        "PostgreSQL was not tested: initdb is neither on PATH nor in /usr/lib/postgresql/*/bin."
    )


@pytest.fixture(scope="session")
def postgres(postgres_binaries):
    """The shared cluster. A test that stops PostgreSQL makes its own from `postgres_binaries`."""
    with Postgres(postgres_binaries) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def new_database(request, tmp_path_factory):
    """Makes an empty database of a kind: "sqlite" or "postgresql"."""

    def create(kind):
        if kind == "sqlite":
            return Database(f"sqlite:///{tmp_path_factory.mktemp('sqlite') / 'coverset.db'}")
        return Database(request.getfixturevalue("postgres").create_database())

    return create


@pytest.fixture(scope="session")
def shared_server(new_database):
    """The session's one server for a kind of database and a choice of settings, started on first use."""
    running = {}
    with ExitStack() as stack:

        def get(kind="sqlite", **settings):
            key = (kind, *sorted(settings.items()))
            if key not in running:
                running[key] = stack.enter_context(Server(new_database(kind), **settings))
            return running[key]

        yield get


@pytest.fixture(params=["sqlite", "postgresql"])
def database_kind(request):
    return request.param


@pytest.fixture
def server(shared_server, database_kind):
    """A shared server with an admin key. Use names of your own, and leave it running."""
    return shared_server(database_kind)


@pytest.fixture
def api(server):
    return server.api


@pytest.fixture
def database(new_database, database_kind):
    """An empty database for this test alone."""
    return new_database(database_kind)


@pytest.fixture
def serve():
    """Starts servers for this test alone, from the arguments of `Server`. `wait=False` only launches."""
    with ExitStack() as stack:

        def start(database=None, *, wait=True, **settings):
            server = Server(database, **settings)
            stack.callback(server.close)
            return server.start() if wait else server.launch()

        yield start


@pytest.fixture
def replica(shared_server, server, database_kind):
    """A second shared server on the database of `server`."""
    return shared_server(database_kind, database_url=server.database.url)
