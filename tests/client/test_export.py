"""`coverset-client export`."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

from tests.support.data import nine_pets
from tests.support.in_process import InProcess
from tests.support.projects import days_ago, erase
from tests.support.trail import archive


def test_the_folder_follows_late_outcomes_erasures_and_archiving(command, serve, database, tmp_path):
    with InProcess(database) as past:
        with days_ago(5):
            predictor = past.api.deploy(nine_pets())
        for days in (4, 3, 2):
            with days_ago(days):
                predictor.predict(
                    {"id": f"item-{days}", "unit": f"person-{days}", "probabilities": [1, 0, 0]}
                )
    server = serve(database)
    predictor.api = server.api
    Path("copy/day=2001-01-01").mkdir(parents=True)

    def update(*options):
        status, said = command(server, "export", "--to", "copy", *options)
        assert status == 0, said
        rows = duckdb.sql("SELECT day, unit, covered FROM 'copy/*/*.parquet' ORDER BY day").fetchall()
        return said, [((datetime.now(UTC).date() - day).days, *rest) for day, *rest in rows]

    rows = [(days, f"person-{days}", None) for days in (4, 3, 2)]
    assert update() == ("Days: 3 written, 0 unchanged, 0 removed.\n", rows)
    assert update() == ("Days: 0 written, 3 unchanged, 0 removed.\n", rows)
    assert [len(page) for page in server.api.pages("/v1/predictions/days", limit=2)] == [2, 1]

    predictor.try_outcomes([{"item_id": "item-3", "label": "cat"}])
    erase(server.api, unit="person-2")
    rows[1:] = (3, "person-3", True), (2, None, None)
    assert update() == ("Days: 2 written, 1 unchanged, 0 removed.\n", rows)

    assert command(server, "export", "--to", "copy", "--predictor", "mistyped")[0] == 1
    assert "is a copy of" in command(server, "export", "--to", "copy", "--predictor", predictor.name)[1]
    archive(database, tmp_path / "archive", datetime.now(UTC) - timedelta(days=3.5))
    assert update() == ("Days: 0 written, 2 unchanged, 1 removed.\n", rows[1:])
    assert Path("copy/day=2001-01-01").exists()
