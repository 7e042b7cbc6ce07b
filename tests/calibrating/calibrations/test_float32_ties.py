"""A regression calibration from float32 keeps its ties when items come as text."""

import numpy as np
import pytest

from tests.support.api import Predictor, warning_codes
from tests.support.data import named, regression, unique
from tests.support.files import parquet, predict_raw, upload
from tests.support.replies import ok

VERSION_1 = {"name": "absolute_residual", "version": 1}
LEAVES = [1.7, 2.3, 3.3, 4.3]
TIED = [{"prediction": float(np.float32(2.3)), "label": 2}] * 9


def ratings(rng, n):
    """A tree's float32 leaf means, and ratings from 1 to 5."""
    predictions = rng.choice(np.array(LEAVES, np.float32), n)
    return predictions, np.clip(np.rint(predictions + rng.normal(0, 0.7, n)), 1, 5).astype(int)


def coverage_in_csv_and_json(api, score, seed):
    rng = np.random.default_rng(seed)
    file = parquet(dict(zip(("prediction", "label"), ratings(rng, 2000), strict=True)))
    calibration = ok(upload(api, regression([], alpha=0.1, score=score), "a.parquet", file), 201)
    predictor = Predictor(api, unique("predictor"), calibration)
    predictor.put()
    predictions, labels = ratings(rng, 100_000)
    leaves, leaf = np.unique(predictions, return_inverse=True)
    texts = leaves.astype(str).tolist()
    from_csv = ok(predict_raw(predictor, "a.csv", "\n".join(["prediction", *texts]).encode()))["predictions"]
    found = []
    for answers in (from_csv, predictor.predict(*map(float, texts))):
        lower, upper = (np.array([a["interval"][end] for a in answers])[leaf] for end in ("lower", "upper"))
        found.append(float(((lower <= labels) & (labels <= upper)).mean()))
    return found


def test_a_tree_on_ratings_reaches_its_coverage_across_formats(api):
    before, after = (
        np.mean([coverage_in_csv_and_json(api, score, seed) for seed in range(5)], axis=0)
        for score in (VERSION_1, "absolute_residual")
    )
    assert (before < 0.9).all()
    assert (after >= 0.9).all()


@pytest.mark.parametrize("weight", [{}, {"weight": 1}])
def test_the_tolerance_is_in_the_interval_and_the_record_but_not_in_the_width(api, weight):
    width = 2 * (TIED[0]["prediction"] - 2)
    body = regression([example | weight for example in TIED], weighted=bool(weight))
    predictor = api.deploy(body, policy={"max_width": width})
    prediction = predictor.one({"prediction": 2.3} | weight)
    assert 2 - 1e-6 < prediction["interval"]["lower"] <= 2
    assert (prediction["width"], prediction["condition"]) == (width, "ok")
    predictor.label([prediction], [2])
    record = api.record(prediction)
    assert record["tie_tolerance"] == pytest.approx(2.5e-7 * 2.3)
    assert record["outcome"]["covered"]
    assert api.get(f"/v1/predictions/{prediction['id']}/replay")["matches"]


def test_version_1_keeps_its_answers_and_what_follows_it_is_protected(serve, database):
    server = serve(database)
    api, body = server.api, named(regression(TIED))
    old = api.deploy(body | {"score": VERSION_1})
    predictions = old.predict(*[2.3] * 9)
    assert predictions[0]["interval"]["lower"] > 2
    assert api.get(f"/v1/predictions/{predictions[0]['id']}/replay")["matches"]
    old.label(predictions, [2] * 9)

    source = {"from": old.calibration["id"]}
    assert ok(api.try_calibrate(source | {"score": VERSION_1}), 200)["id"] == old.calibration["id"]
    again = api.calibrate(body)
    assert "labels_reused" not in warning_codes(again)
    assert ok(api.try_calibrate(source), 200)["id"] == again["id"]
    for new in (again, ok(old.try_recalibrate(), 201)):
        assert new["score"]["version"] == 2
        assert new["tie_tolerance"] > 0
    server.verify()
