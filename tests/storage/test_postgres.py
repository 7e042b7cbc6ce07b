"""The ways to reach PostgreSQL, and the databases that will not do."""

from urllib.parse import quote

import pytest

from tests.support.data import nine_residuals
from tests.support.database import Database
from tests.support.load import Load, assert_none_lost, at_once
from tests.support.pgbouncer import pgbouncer
from tests.support.server import run_command
from tests.support.system import free_port
from tests.support.trail import archive, services_of, store_one_of_each


def test_everything_works_through_a_transaction_pooler(serve, postgres, tmp_path):
    direct = Database(postgres.create_database())
    name = direct.engine.url.database
    direct.execute(f"ALTER DATABASE {name} SET synchronous_commit = off")
    with pgbouncer(postgres) as pooled:
        database = Database(pooled(direct.url))
        server = serve(database, workers=2)
        predictor = server.api.deploy(nine_residuals())
        with Load(predictor) as load:
            for _ in range(8):
                store_one_of_each(server.api)
                assert predictor.report()["predictions"]
        assert_none_lost(server, predictor, load.answered)
        assert archive(database, tmp_path)
        server.verify("--archives", tmp_path)

        with services_of(database) as services:
            for _ in range(12):
                with services.database.write() as connection:
                    assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
                    assert connection.exec_driver_sql("SHOW lock_timeout").scalar() != "0"
        # Other programs that share the pooler's sessions find them as they were.
        for _ in range(12):
            assert database.execute("SHOW synchronous_commit") == [("off",)]
            assert database.execute("SHOW enable_seqscan") == [("on",)]


def test_the_number_of_connections_is_a_setting(serve, postgres):
    direct = Database(postgres.create_database())
    role = direct.engine.url.database
    # A session that has been closed may still count for a moment, hence one to spare.
    direct.execute(f"CREATE ROLE {role} LOGIN CONNECTION LIMIT 3")
    direct.execute(f"ALTER DATABASE {role} OWNER TO {role}")
    server = serve(
        Database(direct.url.replace("coverset@", f"{role}@")), database_connections=2, database_timeout=30
    )
    predictor = server.api.deploy(nine_residuals())
    with Load(predictor):
        at_once(lambda _: (store_one_of_each(server.api), predictor.report()), range(6))
        assert "coverset_database_up 1.0" in server.client.get("/metrics").text
    assert "Database failure" not in server.logs()


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://coverset@127.0.0.1:{closed},127.0.0.1:{port}/{name}?target_session_attrs=read-write",
        "postgres://coverset@{sockets}:{port}/{name}",
        "postgresql:///{name}?host={sockets}&port={port}&user=coverset&options=-c%20work_mem%3D8MB",
        "postgresql+psycopg://coverset@127.0.0.1:{port}/{name}?client_encoding=LATIN1",
        "host=127.0.0.1 port={port} user=coverset dbname={name}",
    ],
)
def test_whatever_libpq_accepts_names_a_database(postgres, tmp_path, form):
    database = Database(postgres.create_database())
    sockets = quote(str(postgres.sockets), safe="")
    url = form.format(
        closed=free_port(), port=postgres.port, name=database.engine.url.database, sockets=sockets
    )
    done = run_command("migrate", cwd=tmp_path, database_url=url)
    assert done.returncode == 0, done.stderr
    assert database.execute("SELECT value FROM epoch") == [(0,)]


def test_a_bad_url_is_explained_without_its_password(tmp_path):
    done = run_command("migrate", cwd=tmp_path, database_url="postgresql://coverset:se%zzcret@127.0.0.1:1/db")
    assert (done.returncode, "%XX" in done.stderr, "cret" in done.stderr) == (1, True, False)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_utf8_is_refused(postgres, tmp_path, encoding):
    url = postgres.create_database(options=f"ENCODING {encoding} TEMPLATE template0")
    done = run_command("migrate", cwd=tmp_path, database_url=url)
    assert done.returncode == 1
    assert f"has the encoding {encoding}, and Coverset needs UTF-8" in done.stderr
    assert "Traceback" not in done.stderr
