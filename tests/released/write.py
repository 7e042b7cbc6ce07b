"""Saves what a release stores, so that every later version can be tested on it.

After a release that has a new migration, check its commit out into a folder and run:

    python -m tests.released.write FOLDER VERSION

It writes `tests/released/VERSION/`, which is committed and never changed again.
"""

import gzip
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from tests.support import methods
from tests.support.api import ids
from tests.support.data import named, nine_pets, nine_residuals, simulated
from tests.support.database import Database
from tests.support.keys import bearer, new_key, revoke
from tests.support.postgres import Postgres, find_binaries
from tests.support.replies import ok
from tests.support.server import Server, run_command

RULES = [
    {"tie_rule": "randomized"},
    {"condition_on": "group"},
    {"condition_on": "class"},
    {"confidence": 0.8},
    {"weighted": True},
    {"per_unit": "sample"},
    {"per_unit": "max"},
]
METHODS = [(score, {}) for score in methods.SCORES] + [
    (score, rule) for score in ("aps", "cqr") for rule in RULES if methods.is_allowed(score, rule)
]


def store_what_is_archived(api):
    predictor = api.deploy(nine_pets(), "archived", policy={"max_size": 1, "on_oversized": "review"})
    predictions = predictor.predict({"id": "old", "probabilities": [0.5, 0.5, 0]}, [1, 0, 0])
    predictor.label(predictions, ["cat", "dog"])
    ok(api.try_review(predictions[0], "cat"), 201)
    return ids(predictions)


def store_every_method(api):
    rng = np.random.default_rng(1)
    for number, (score, rule) in enumerate(METHODS):
        predictor = api.deploy(simulated(score, rule, rng, n=30, tied=number % 2 == 1), f"{score}-{number}")
        rows = methods.rows(score, rule, rng, 3, tied=number % 2 == 1)
        labels = [row.pop("label") for row in rows]
        predictor.label(predictor.predict(*rows)[:2], labels[:2])


def store_a_life(api):
    """One predictor with all that can happen to it. Returns a request that a caller could retry."""
    predictor = api.deploy(nine_pets(), "pets", policy={"max_size": 1, "on_oversized": "review"})
    items = [
        {
            "id": f"Zürich-{i}",
            "group": "north",
            "unit": f"u{i}",
            "metadata": {"n": i},
            "probabilities": output,
        }
        for i, output in enumerate([[0.5, 0.5, 0], [0.5, 0.5, 0], [1, 0, 0], [0.1, 0.1, 0.8]] * 3)
    ]
    body = json.dumps(predictor.body(*items, include=["p_values"]))
    retries = []
    for key in ("first", "second"):
        headers = {"Idempotency-Key": key}
        reply = ok(predictor.send(body, headers))
        retries.append(
            {"path": f"{predictor.path}/predict", "body": body, "headers": headers, "reply": reply}
        )
        predictor.label(reply["predictions"], ["cat", "dog", "cat", "fox"] * 3)
    first = retries[0]["reply"]["predictions"][0]
    predictor.label([first], ["dog"])
    ok(api.try_review(first, "cat", note="By the whiskers."), 201)
    predictor.calibration = ok(predictor.try_recalibrate(per_unit="sample"), 201)
    predictor.put(label_delay_seconds=60)
    predictor.one([0.2, 0.7, 0.1])
    api.calibrate({"from": predictor.calibration["id"], "alpha": 0.3})
    api.compare(named(nine_pets()), "lac", "aps")
    retired = api.deploy(nine_residuals(), "retired")
    retired.one(10)
    api.client.delete(retired.path).raise_for_status()
    return retries


def paths_to_read(api):
    calibrations, predictions = ids(api.all("/v1/calibrations")), ids(api.all("/v1/predictions"))
    predictors = [predictor["name"] for predictor in api.all("/v1/predictors")]
    lists = ("calibrations", "comparisons", "predictors", "predictions", "reviews", "keys")
    return [
        *(f"/v1/{kind}?limit=1000" for kind in lists),
        *(f"/v1/predictions?{query}" for query in ("item_id=Zürich-1", "group=north", "covered=false")),
        *(f"/v1/calibrations/{each}/examples" for each in calibrations),
        *(f"/v1/predictors/{name}/{part}" for name in predictors for part in ("revisions", "report")),
        *(f"/v1/predictions/{each}/replay" for each in predictions),
    ]


def fill(checkout, database, folder):
    folder.mkdir(parents=True)
    with Server(database, checkout=checkout) as server:
        api = server.api
        archived = store_what_is_archived(api)
        arguments = "archive", "--before", datetime.now(UTC).isoformat(), "--to", folder / "archives"
        run_command(*arguments, cwd=checkout, checkout=checkout, database_url=database.url).check_returncode()
        (folder / "archives/.lock").unlink()
        store_every_method(api)
        retries = store_a_life(api)
        valid, revoked = new_key(api, "audit", name="auditor"), new_key(api, "audit", name="former")
        revoke(api, revoked)
        (folder / "checkpoint.json").write_text(api.client.get("/v1/audit/checkpoint").text)
        expected = {
            "replies": {path: ok(api.client.get(path)) for path in paths_to_read(api)},
            "archived": archived,
            "retries": retries,
            "valid_key": bearer(valid),
            "revoked_key": bearer(revoked),
        }
        (folder / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode()))
        server.terminate()


def main(checkout, version):
    checkout, folder = Path(checkout).resolve(), Path(__file__).resolve().parent / version
    with tempfile.TemporaryDirectory() as scratch:
        live, backup = Path(scratch, "coverset.db"), Path(scratch, "backup.db")
        fill(checkout, Database(f"sqlite:///{live}"), folder / "sqlite")
        with closing(sqlite3.connect(live)) as connection:
            connection.execute("VACUUM INTO ?", [str(backup)])
        (folder / "sqlite/database.gz").write_bytes(gzip.compress(backup.read_bytes()))
    binaries = find_binaries()
    with Postgres(binaries) as cluster:
        url = cluster.create_database()
        fill(checkout, Database(url), folder / "postgresql")
        dump = folder / "postgresql/database.dump"
        subprocess.run([binaries / "pg_dump", "--format=custom", "--file", dump, url], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
