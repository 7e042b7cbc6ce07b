"""A table can gain a column and a format, and its older records verify as before."""

from datetime import UTC, datetime

import msgspec
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from app.errors import Broken
from app.storage import records
from app.storage.formats import FORMATS, table_of
from app.storage.record_keys import new_keys
from app.storage.tables import metadata
from tests.audit.verify.test_published_format import published
from tests.support.trail import copy_of, no_progress, services_of, verify, without_triggers


@pytest.fixture
def database(trail):
    return without_triggers(copy_of(trail.database))


@pytest.fixture
def widen(database, monkeypatch):
    """Gives tables a column `team` and a second format, for one test. Returns the manual's verifier."""
    check, added = published("def check"), []

    def add(*names):
        for name in names:
            database.execute(f"ALTER TABLE {name} ADD COLUMN team TEXT")
            added.append(column := sa.Column("team", sa.Text))
            metadata.tables[name].append_column(column)
            columns = (*FORMATS[name][:-1], "team", FORMATS[name][-1])
            monkeypatch.setitem(FORMATS, f"{name}/2", columns)
            check.__globals__["FORMATS"][f"{name}/2"] = " ".join(columns)
        return check

    yield add
    for column in added:
        column.table._columns.remove(column)


def test_the_manual_lists_every_format():
    listed = published("def check").__globals__["FORMATS"]
    assert {name: tuple(columns.split()) for name, columns in listed.items()} == FORMATS


def test_every_column_of_a_record_is_in_its_newest_format():
    newest = {table_of(name): set(columns) for name, columns in FORMATS.items()}
    tables = [t for t in metadata.tables.values() if t.info.get("record") or t.name == "example_chunks"]
    assert newest == {table.name: set(table.c.keys()) for table in tables}
    versions = [name for name in FORMATS if table_of(name) == "calibrations"]
    assert all(name.replace("calibrations", "example_chunks") in FORMATS for name in versions)


def test_records_of_two_formats_verify_and_archive(trail, database, widen, tmp_path):
    check, requests = widen("requests", "revocations", "example_chunks"), metadata.tables["requests"]
    with services_of(database) as services:
        with services.database.write() as connection:
            old = {**connection.execute(requests.select()).first()._asdict(), "idempotency": None}
            for name in ("requests", "requests/2"):
                row = [(old | {"team": "red"})[column] for column in FORMATS[name][2:]]
                records.Run(requests, new_keys(2), [row, row], 4, name).append(connection)
            revocations = metadata.tables["revocations"]
            records.append(connection, revocations, created_by=None, api_key=1)
            records.append(connection, revocations, created_by=None, api_key=2, team="red")
            with pytest.raises(TypeError, match="No format"):
                records.append(connection, revocations, created_by=None, api_key=3, taem="red")
        assert verify(database, trail.checkpoint, replay=True).unsealed == 6
        services.backlog.catch_up()
        check(database.url, trail.checkpoint.model_dump(), trail.folder)
        ((path, _),) = services.archiver.archive(datetime.now(UTC), tmp_path, no_progress)
    packed = [msgspec.msgpack.decode(r) for r in pq.read_table(path)["record"].to_pylist() if r]
    assert [len(record) for record in packed] == [21] * 4 + [22] * 2
    assert verify(database, trail.checkpoint).unsealed == 0

    database.execute("UPDATE revocations SET team = 'blue' WHERE team = 'red'")
    with pytest.raises(Broken, match=r"of revocations.* was changed"):
        verify(database)


@pytest.mark.parametrize("name", ["requests", "example_chunks"])
@pytest.mark.parametrize("is_known", [True, False])
def test_a_later_column_must_be_null_on_older_rows(trail, database, widen, name, is_known):
    check = widen(name) if is_known else widen()
    if not is_known:
        database.execute(f"ALTER TABLE {name} ADD COLUMN team TEXT")
    verify(database, trail.checkpoint)
    database.execute(f"UPDATE {name} SET team = 'red'")
    with pytest.raises(Broken, match=f"{name} .* team"):
        verify(database)
    with pytest.raises(AssertionError, match=f"outside the format {name}"):
        check(database.url, trail.checkpoint.model_dump(), trail.folder)


def test_an_unknown_format_is_a_fault(trail, database):
    database.execute("INSERT INTO pending SELECT 1, 'reviews/99', 1, 1, entries FROM seals WHERE number = 1")
    with pytest.raises(Broken, match="reviews/99"):
        verify(database)
    with pytest.raises(AssertionError, match="reviews/99"):
        published("def check")(database.url, trail.checkpoint.model_dump(), trail.folder)
