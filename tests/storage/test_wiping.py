"""No copy of an erased value stays in SQLite's files."""

import random
import re
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
import sqlalchemy as sa

from app.settings import Settings
from app.storage import wiping
from app.storage.engine import Database, driver
from app.storage.tables import unwiped
from tests.support.data import nine_residuals
from tests.support.projects import erase
from tests.support.system import wait_until
from tests.support.traces import contents, traces_of

ROWS = 12_000


@pytest.mark.parametrize("first_key", [1, 2**61], ids=["short keys", "long keys"])
def test_rows_that_moved_between_pages_leave_no_copy(new_database, first_key):
    outside, chance = new_database("sqlite"), random.Random(1)
    with closing(Database(Settings(database_url=outside.url))) as database:
        with database.write() as connection:
            unwiped.create(connection)
            raw = driver(connection)
            raw.execute("CREATE TABLE people (key INTEGER PRIMARY KEY, name, padding)")
            for row in sorted(range(ROWS), key=lambda row: row + 30 * chance.random()):
                padding = bytes(chance.choice([200, 300, 2000, 9000]))
                raw.execute(
                    "INSERT INTO people VALUES (?, ?, ?)", (first_key + row, f"person{row}x", padding)
                )
            raw.execute("DELETE FROM people WHERE (key - ?) % 3 > 0", [first_key])

        def copies():
            with database.write() as connection, driver(connection).between_transactions():
                assert driver(connection).empty_log()
            found = [int(row) for row in re.findall(rb"person(\d+)x", contents(outside)["coverset.db"])]
            return {row for row, count in Counter(found).items() if count > (row % 3 == 0)}

        stale = sorted(copies())
        assert len(stale) > 5, "SQLite no longer leaves copies, so this module may not be needed"
        for some in (stale[:1], stale[1::2], stale[2::2]):
            with database.write() as connection:
                for row in some:
                    wiping.note(connection, sa.table("people"), first_key + row)
            assert wiping.wipe(database)
            assert copies().isdisjoint(some)
        assert database.scalar("PRAGMA integrity_check") == "ok"
        assert database.scalar("SELECT count(*) FROM people") == ROWS // 3


def test_the_log_is_wiped_once_an_earlier_reader_ends(serve, new_database):
    server = serve(database := new_database("sqlite"))
    server.api.deploy(nine_residuals()).one({"unit": "alice", "prediction": 1})
    with closing(sqlite3.connect(database.engine.url.database)) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT item_units FROM requests").fetchall() == [('["alice"]',)]
        erase(server.api, unit="alice")
        assert traces_of(database, "alice")
        server.kill()
        server.start()
    wait_until(lambda: not traces_of(database, "alice"), "the files to be wiped")
