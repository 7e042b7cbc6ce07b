"""A small database with records of every kind, and the means of someone who owns it."""

import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pytest
import sqlalchemy as sa

from app.access.callers import acting_in
from app.settings import Settings
from app.storage.chain import Checkpoint
from app.wiring import Services
from tests.support.data import named, nine_pets, unique
from tests.support.database import RECORD_TABLES, Database
from tests.support.in_process import InProcess
from tests.support.projects import days_ago, erase, put_project, with_headers
from tests.support.replies import ok
from tests.support.server import Server, run_command
from tests.support.system import wait_until

_built = {}


@dataclass
class Trail:
    database: Database
    checkpoint: Checkpoint
    folder: Path


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def trail(request, new_database, tmp_path_factory):
    """All sealed, with two of everything, and no server running. Change only a `copy_of` its database."""
    if request.param not in _built:  # Each folder that imports this fixture would build its own.
        database, folder = new_database(request.param), tmp_path_factory.mktemp("archives")
        with Server(database) as server:
            for archived in (True, True, False, False):
                store_one_of_each(server.api)
                if archived:
                    archive(database, folder)
            server.terminate()
        with InProcess(database) as application:
            store_what_goes(application.api, database)
            checkpoint = Checkpoint(**application.api.get("/v1/audit/checkpoint"))
        _built[request.param] = Trail(database, checkpoint, folder)
    return _built[request.param]


def store_one_of_each(api):
    predictor = api.deploy(nine_pets(), policy={"max_size": 1, "on_oversized": "review"})
    items = [
        {"id": unique("item"), "group": "north", "probabilities": [0.5, 0.5, 0]},
        {"id": unique("item"), "group": "south", "probabilities": [1, 0, 0]},
    ]
    predictions = ok(predictor.send(predictor.body(*items), {"Idempotency-Key": "once"}))["predictions"]
    predictor.label(predictions, ["cat", "dog"])
    ok(api.try_review(predictions[0], "cat"), 201)
    api.compare(named(nine_pets()))
    key = ok(api.send("POST", "/v1/keys", {"name": unique("key"), "scopes": ["audit"]}), 201)
    for path in (f"/v1/keys/{key['id']}", predictor.path):
        api.client.delete(path).raise_for_status()


def store_what_goes(api, database):
    """Erasures, expiries and alarms in a project of their own, which is left with no predictions."""
    put_project(api, "brief", keep_days=2)
    brief = with_headers(api, {"Coverset-Project": "brief"})
    predictor = brief.deploy(named(nine_pets()))
    for round_ in (1, 2):
        erase(brief, item_id=f"e{round_}")
        with days_ago(3):
            predictor.one([1, 0, 0])
        wait_until(lambda n=round_: database.counts()["expiries"] == n, "the prediction to expire")
    erase(brief, unit="nobody")
    adaptive = brief.deploy(nine_pets(), "adaptive", adapt=True)
    for _ in range(2):
        with days_ago(1.999):
            made = adaptive.predict([1, 0, 0])
        adaptive.label(made, ["dog"])
    for name in ("first", "second"):
        alarmed = brief.deploy(nine_pets(), name)
        with days_ago(1.999):
            missed = alarmed.predict(*[[1, 0, 0]] * 200)
        alarmed.label(missed, ["dog"] * 200)
        (alarm,) = brief.all("/v1/alarms", predictor=name)
        ok(brief.send("POST", f"/v1/alarms/{alarm['id']}/acknowledge", {"note": name}))
    put_project(api, "brief", keep_days=1)
    wait_until(lambda: not brief.all("/v1/predictions"), "the predictions to expire")


@contextmanager
def services_of(database, **settings):
    services = Services(Settings(database_url=database.url, **settings))
    with closing(services.database):
        yield services


def no_progress(*_):
    pass


def verify(database, checkpoint=None, replay=False, folder=None):
    with services_of(database) as services:
        return services.verifier.verify(checkpoint, replay, folder, no_progress)


def archive(database, folder, before=None, projects=("default",)):
    with services_of(database) as services:
        return services.archiver.archive(
            [*map(acting_in, projects)], before or datetime.now(UTC), folder, no_progress
        )


def command(database, *arguments):
    return run_command(*map(str, arguments), cwd=None, database_url=database.url)


def copy_of(database):
    """Nothing may be connected to the original."""
    name, url = unique("copy").replace("-", "_"), database.engine.url
    if database.kind == "sqlite":
        path = Path(url.database).with_name(f"{name}.db")
        with closing(sqlite3.connect(url.database)) as source, closing(sqlite3.connect(path)) as target:
            source.backup(target)
        return Database(f"sqlite:///{path}")
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name} TEMPLATE {url.database}")
    return Database(f"{database.url.rpartition('/')[0]}/{name}")


def without_triggers(database):
    with database.engine.begin() as connection:
        if database.kind == "sqlite":
            names = connection.scalars(sa.text("SELECT name FROM sqlite_master WHERE type = 'trigger'")).all()
            statements = [f"DROP TRIGGER {name}" for name in names]
        else:
            statements = [f"ALTER TABLE {name} DISABLE TRIGGER USER" for name in (*RECORD_TABLES, "seals")]
        for statement in statements:
            connection.exec_driver_sql(statement)
    return database
