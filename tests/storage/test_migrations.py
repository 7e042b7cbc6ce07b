"""The migrations, and the commands that run them."""

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import app.main  # noqa: F401  Defines every table.
from app.storage.tables import metadata
from tests.support.database import RECORD_TABLES
from tests.support.replies import ok, problem
from tests.support.server import run_command


def test_migrate_builds_exactly_the_tables_that_the_code_defines(database, tmp_path):
    url = database.url.replace("postgresql://", "postgres://")  # As some hosts spell it.
    done = run_command("migrate", cwd=tmp_path, database_url=url)
    assert done.returncode == 0, done.stderr
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_the_immutability_tests_cover_every_record_table():
    assert {name for name, table in metadata.tables.items() if table.info.get("record")} <= set(RECORD_TABLES)


def test_a_database_at_another_schema_version_is_not_ready(serve, new_database):
    server = serve(new_database("sqlite"))
    server.database.execute("UPDATE alembic_version SET version_num = 'another'")
    problem(server.anonymous.get("/readyz"), 503)
    ok(server.anonymous.get("/healthz"))


@pytest.mark.parametrize("url", ["sqlite://", "mysql:///coverset"])
def test_an_unusable_database_url_is_explained(tmp_path, url):
    done = run_command("migrate", cwd=tmp_path, database_url=url)
    assert done.returncode != 0
    assert "COVERSET_DATABASE_URL" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("revision", ["0001", "ae1027a6acf"])
def test_another_applications_database_is_refused_and_left_alone(database, tmp_path, revision):
    database.execute("CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)")
    database.execute(f"INSERT INTO alembic_version VALUES ('{revision}')")
    done = run_command("migrate", cwd=tmp_path, database_url=database.url)
    assert (done.returncode, "another application's" in done.stderr) == (1, True), done.stderr
    assert sa.inspect(database.engine).get_table_names() == ["alembic_version"]
    assert database.execute("SELECT * FROM alembic_version") == [(revision,)]
