"""`verify` raises no false alarm."""

import numpy as np

from tests.support.data import nine_residuals, simulated
from tests.support.methods import SCORES, allowed_rules, rows
from tests.support.replies import ok
from tests.support.trail import command, services_of, store_one_of_each, verify


def test_honest_records_of_every_kind_verify(serve, database):
    server, rng = serve(database), np.random.default_rng(0)
    api = server.api
    assert verify(database).records == 0
    store_one_of_each(api)
    for score in SCORES:
        *rules, fullest = sorted(allowed_rules(score), key=len)
        for rule in [*(rule for rule in rules if len(rule) <= 1), fullest]:
            predictor = api.deploy(simulated(score, rule, rng, n=24, tied=rng.random() < 0.5))
            items = rows(score, rule, rng, 3)
            labels = [item.pop("label") for item in items]
            predictor.label(predictor.predict(*items), labels)
    predictor = api.deploy(nine_residuals(), policy={"max_width": 1, "on_oversized": "review"})
    for batch in range(9):
        sealed = predictor.predict(*({"id": f"{batch}-{i}", "prediction": i} for i in range(4100)))[:2]
        predictor.label(sealed, [0, 0])
        api.get("/v1/predictions", item_id="none")  # Waits for sealing and indexing.
    assert database.execute("SELECT count(*) FROM fact_blocks")[0][0] > 64
    assert database.execute("SELECT max(entries) FROM item_runs")[0][0] >= 8 * 4100

    database.execute("ALTER TABLE seals RENAME TO aside")  # Stops the sealing, and nothing else.
    predictions = [*sealed, predictor.one({"id": "late", "group": "new", "prediction": 1})]
    predictor.label(predictions, [100] * 3)
    for prediction in predictions[1:]:
        ok(api.try_review(prediction, 2), 201)
    server.terminate()
    database.execute("ALTER TABLE aside RENAME TO seals")

    found, counts = verify(database, replay=True), database.counts()
    assert found.records == sum(counts.values()) - counts["example_chunks"]
    assert (found.unsealed, found.calibrations) == (5, counts["calibrations"])
    with services_of(database) as services:
        services.backlog.catch_up()
    assert verify(database).unsealed == 0


def test_the_command_accepts_a_whole_trail(trail, tmp_path):
    (kept := tmp_path / "checkpoint.json").write_text(trail.checkpoint.model_dump_json())
    done = command(trail.database, "verify", "--replay", "--checkpoint", kept, "--archives", trail.folder)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "and every answer" in done.stdout
    assert "4 predictions are archived. Their files were checked" in done.stdout
