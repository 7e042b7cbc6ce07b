"""Logits stand for probabilities, in the same way everywhere."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from tests.support.data import PETS, classification, nine_pets
from tests.support.files import assert_as_json, npy, npz, predict_form
from tests.support.load import at_once
from tests.support.replies import ok, problem
from tests.support.tables import csv, jsonl, pq

pytestmark = pytest.mark.one_database
LOGITS = np.random.default_rng(0).normal(0, 3, (30, 3)).round(3)
LOGITS[0] = 1000, -1000, 0
CASES = {
    "softmax": (LOGITS, softmax(LOGITS, axis=1), PETS, "lac"),
    "one column": (
        LOGITS[:, 0],
        np.stack([expit(-LOGITS[:, 0]), expit(LOGITS[:, 0])], axis=1),
        PETS[:2],
        "lac",
    ),
    "several labels": (LOGITS, expit(LOGITS), PETS, "multilabel"),
}


@pytest.mark.parametrize("case", CASES)
def test_logits_give_the_same_probabilities_in_every_form(api, case):
    logits, expected, classes, score = CASES[case]
    labels = [[name] if score == "multilabel" else name for name in classes[:2] * 15]
    body = classification(
        [{"logits": z, "label": y} for z, y in zip(logits.tolist(), labels, strict=True)],
        classes,
        score=score,
    )
    predictor = api.deploy(body)
    stored = [e["probabilities"] for e in api.all(f"/v1/calibrations/{predictor.calibration['id']}/examples")]
    np.testing.assert_allclose(stored, expected, rtol=1e-14, atol=1e-300)

    files = [save({"logits": logits.tolist(), "label": labels}) for save in (csv, jsonl, pq)]
    files.append(("a.npz", npz(logits=np.asfortranarray(logits), label=labels)))
    if logits.ndim == 2:
        files.append(csv({f"logit_{name}": logits[:, i] for i, name in enumerate(PETS)} | {"label": labels}))
    for file in files:
        assert_as_json(api, body, *file)
        ok(predict_form(predictor, *file))
    ok(predict_form(predictor, "a.npy", npy(logits), columns={"logits": "probabilities"}))
    predictor.predict(*({"logits": row} for row in logits.tolist()))
    assert [record["input"]["probabilities"] for record in predictor.records()[::-1]] == stored * (
        len(files) + 2
    )


def test_items_may_mix_logits_and_probabilities_and_each_fault_has_its_own_field(api):
    predictor = api.deploy(nine_pets())
    items = [
        {"logits": {"fox": 9, "cat": 0, "dog": 0}},
        [1, 0, 0],
        {"logits": [0, 9, 0], "probabilities": [1, 0, 0]},
    ]
    assert [p["set"] for p in predictor.predict(*items)] == [["fox"], ["cat"], ["cat"]]
    assert [p["set"] for p in at_once(predictor.one, items * 4)] == [["fox"], ["cat"], ["cat"]] * 4
    problem(predictor.try_predict(*items, {"logits": [0, 1]}), 422, loc=["items", 3, "logits"])
    problem(predictor.try_predict(*items, [0, 1]), 422, loc=["items", 3, "probabilities"])
    problem(predictor.try_predict(*items, {}), 422, loc=["items", 3, "probabilities"], mentions=["logits"])
