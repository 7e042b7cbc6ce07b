"""A table can gain a column and a format, and its older records verify as before."""

import json

import msgspec
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from app.access.callers import ADMIN
from app.audit.erasure.files import Folder
from app.audit.erasure.schemas import Person
from app.errors import Broken
from app.storage import records
from app.storage.formats import FORMATS, Format, table_of
from app.storage.record_keys import new_keys
from app.storage.tables import metadata
from tests.audit.verify.test_published_format import published
from tests.support.trail import archive, copy_of, services_of, verify, without_triggers


@pytest.fixture
def database(trail):
    return without_triggers(copy_of(trail.database))


@pytest.fixture
def widen(database, monkeypatch):
    """Gives tables a column `team` and a third format, for one test. Returns the manual's verifier."""
    check, added = published("def check"), []

    def add(*names):
        for name in names:
            database.execute(f"ALTER TABLE {name} ADD COLUMN team TEXT")
            added.append(column := sa.Column("team", sa.Text))
            metadata.tables[name].append_column(column)
            public, personal = FORMATS[f"{name}/2"]
            listed = " ".join((*public[:-1], "team", public[-1], "|", *personal))
            monkeypatch.setitem(FORMATS, f"{name}/3", Format.parse(listed))
            check.__globals__["FORMATS"][f"{name}/3"] = listed
        return check

    yield add
    for column in added:
        column.table._columns.remove(column)


def test_the_manual_lists_every_format():
    listed = published("def check").__globals__["FORMATS"]
    assert {name: Format.parse(columns) for name, columns in listed.items()} == FORMATS


def test_every_column_of_a_record_is_in_its_newest_format():
    newest = {table_of(name): set(form.columns) for name, form in FORMATS.items()}
    tables = [t for t in metadata.tables.values() if t.info.get("record") or t.name == "example_chunks"]
    assert newest == {table.name: set(table.c.keys()) for table in tables}
    versions = [name for name in FORMATS if table_of(name) == "calibrations"]
    assert all(name.replace("calibrations", "example_chunks") in FORMATS for name in versions)


def test_records_of_three_formats_verify_erase_and_archive(trail, database, widen, tmp_path):
    check, requests = widen("requests", "revocations", "example_chunks"), metadata.tables["requests"]
    with services_of(database) as services:
        with services.database.write() as connection:
            old = {**connection.execute(requests.select()).first()._asdict(), "idempotency": None}
            for name in ("requests", "requests/2", "requests/3"):
                row = [(old | {"team": "red"})[c] for c in FORMATS[name].columns[2:] if c != "salt"]
                records.Run(requests, name, new_keys(2), [row, row], 4).append(connection)
            revocations = metadata.tables["revocations"]
            records.append(connection, revocations, created_by=None, api_key=1)
            records.append(connection, revocations, created_by=None, project="default", api_key=2, team="red")
            with pytest.raises(TypeError, match="No format"):
                records.append(connection, revocations, created_by=None, api_key=3, taem="red")
        assert verify(database, trail.checkpoint, replay=True).unsealed == 8
        services.backlog.catch_up()
        check(database.url, trail.checkpoint.model_dump(), trail.folder)
        services.erasures.erase(ADMIN, Person(item_id=json.loads(old["item_ids"])[0]), dry_run=False)
        check(database.url, trail.checkpoint.model_dump(), trail.folder)
    ((path, _),) = archive(database, tmp_path)
    with services_of(database) as services:
        person = Person(item_id=json.loads(old["item_ids"])[1])
        assert (
            services.erasures.erase(ADMIN, person, False, Folder(services.database, tmp_path))[
                "archived_predictions"
            ]
            == 7
        )
        services.backlog.catch_up()
    packed = [msgspec.msgpack.decode(r) for r in pq.read_table(path)["record"].to_pylist() if r]
    assert [len(record) for record in packed] == [22] * 6 + [23] * 2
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
