"""The backup and restore commands of docs/operations.md, as they stand there."""

import os
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.support.data import nine_residuals
from tests.support.database import Database
from tests.support.load import Load, assert_none_lost
from tests.support.replies import ok
from tests.support.system import ROOT
from tests.test_docs import BLOCK, Reader


def commands(kind):
    backups = (ROOT / "docs/operations.md").read_text().split("\n## Backups\n")[1].split("\n## ")[0]
    (section,) = [part for part in backups.split("\n### ") if part.lower().startswith(f"backing up {kind}")]
    return BLOCK.finditer(section)


def test_a_backup_made_under_load_restores_and_verifies(database_kind, serve, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if database_kind == "sqlite":
        database = Database(f"sqlite:///{tmp_path}/coverset.db")
    else:
        database = request.getfixturevalue("database")
        url = database.engine.url
        for name, value in {"PGHOST": url.host, "PGPORT": str(url.port), "PGUSER": url.username}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("PATH", str(request.getfixturevalue("postgres_binaries")), prepend=os.pathsep)
    server = serve(database)
    predictor, operator = server.api.deploy(nine_residuals()), Reader(server)
    key = ok(server.client.post("/v1/keys", json={"name": "shop", "scopes": ["predict"]}), 201)
    headers = {"Authorization": f"Bearer {key['secret']}", "Idempotency-Key": "once"}
    first = ok(predictor.send(predictor.body(1), headers))
    back_up, restore = commands(database_kind)

    with Load(predictor, callers=3) as load:
        load.wait_for(100)
        Path("checkpoint.json").write_bytes(server.client.get("/v1/audit/checkpoint").content)
        load.wait_for(20)
        answered = list(load.answered)
        operator.run(back_up, "the backup")
    server.kill()
    assert "Whole" in operator.run(restore, "the restore")

    restored = Database(operator.variables["COVERSET_DATABASE_URL"])
    assert restored.url != database.url
    server = serve(restored)
    predictor.api = server.api
    assert ok(predictor.send(predictor.body(1), headers)) == first
    assert_none_lost(server, predictor, answered + predictor.predict(2))
    with pytest.raises(sa.exc.DBAPIError):  # The triggers came along.
        restored.execute("DELETE FROM requests")
