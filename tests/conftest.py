"""The fixtures that all tests share, and the rule that puts a test into the quick subset.

Take the first fixture that is enough:

- `api` calls the application inside this process. Tests share it, so use names of your own.
- `in_process(**settings)` gives such an application with other settings, on SQLite.
- `own` is like `api`, on the test's own `database`.
- `server` is a shared process with a port and a log. In a test that has it, `api` calls that process.
- `shared_server(**settings)` gives such a process with other settings, on SQLite.
- `serve` starts a process for one test, which may stop it or damage its `database`.

A test that uses `api`, `server`, `database` or `database_kind` runs on both databases. The mark
`one_database` keeps `api` on SQLite, for cases such as validation that no database can affect.

A test is quick unless it runs on PostgreSQL, uses one of `SLOW_FIXTURES` or has the mark `slow`.
Under xdist, each worker has its own shared applications, servers and cluster.
"""

from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import server as launcher  # noqa: E402
from tests.support.database import Database  # noqa: E402
from tests.support.in_process import InProcess  # noqa: E402
from tests.support.postgres import Postgres, find_binaries  # noqa: E402
from tests.support.server import Server  # noqa: E402
from tests.support.system import unavailable  # noqa: E402

launcher.FORKING = True

DATABASE_KINDS = ("sqlite", "postgresql")
SLOW_FIXTURES = {"browser", "capped", "lowest", "package", "postgres_binaries", "proxy", "serve"}


def pytest_generate_tests(metafunc):
    if "database_kind" in metafunc.fixturenames:
        sees_the_database = {"server", "database"}.intersection(metafunc.fixturenames)
        if sees_the_database or not metafunc.definition.get_closest_marker("one_database"):
            metafunc.parametrize("database_kind", DATABASE_KINDS, indirect=True)


@pytest.hookimpl(tryfirst=True)  # The marks must be there before `-m` selects by them.
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        on_postgresql = any(isinstance(value, str) and value == "postgresql" for value in parameters)
        if on_postgresql or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
        if not item.get_closest_marker("slow"):
            item.add_marker("quick")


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


def _shared(service, new_database):
    """Yields a function that keeps one `service` for each kind of database and choice of settings."""
    running = {}
    with ExitStack() as stack:

        def get(kind="sqlite", **settings):
            key = (kind, *sorted(settings.items()))
            if key not in running:
                running[key] = stack.enter_context(service(new_database(kind), **settings))
            return running[key]

        yield get


@pytest.fixture(scope="session")
def shared_server(new_database):
    """The session's one server for a kind of database and a choice of settings, started on first use."""
    yield from _shared(Server, new_database)


@pytest.fixture(scope="session")
def in_process(new_database):
    """Works like `shared_server`, but the application runs inside this process and has no port."""
    yield from _shared(InProcess, new_database)


@pytest.fixture
def database_kind(request):
    return getattr(request, "param", "sqlite")


@pytest.fixture
def server(shared_server, database_kind):
    """A shared server with an admin key. Use names of your own, and leave it running."""
    return shared_server(database_kind)


@pytest.fixture
def api(request, in_process, database_kind):
    """Calls the test's `server` if it has one, and otherwise the application inside this process."""
    if "server" in request.fixturenames:
        return request.getfixturevalue("server").api
    return in_process(database_kind).api


@pytest.fixture
def database(new_database, database_kind):
    """An empty database for this test alone."""
    return new_database(database_kind)


@pytest.fixture
def own(database):
    """The API of an application in this process, whose database is this test's alone."""
    with InProcess(database) as application:
        yield application.api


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
