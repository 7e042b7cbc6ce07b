"""A short prediction body is decoded in one pass, and a long one step by step. Both give the same reply.

The bodies here are well-formed JSON with at least one item and no repeated field. For other bodies the two
may word a refusal differently, and only the short way checks the first value of a repeated field.
"""

import json
import random

import pytest

from app.inputs.json_rows import UNCOUNTED_BYTES
from tests.support.data import nine_pets, nine_residuals

CASES = 60
CLASS_OUTPUTS = [
    {"probabilities": [0.7, 0.2, 0.1]},
    {"probabilities": [1, 0, 0], "prediction": "unread"},
    {"probabilities": {"fox": 0.1, "dog": 0.5, "cat": 0.4}},
    {"probabilities": [{"label": name, "score": 1 / 3} for name in ("dog", "cat", "fox")]},
    {"logits": [2, -1, 0.5]},
]
NUMBER_OUTPUTS = [{"prediction": 10}, {"prediction": -2.5e10}, {"prediction": 0.1, "scale": "unread"}]
EXTRAS = [{}, {"id": 7}, {"id": 'a "b", é'}, {"group": True}, {"unit": "u"}, {"metadata": {"a": [1, None]}}]
ODD_VALUES = [None, True, -1, 0.5, 10**400, float("nan"), float("inf"), "", "x" * 1001]
ODD_VALUES += [[], {}, [0.5, 0.5], [[1, 0, 0]], [2, 3, 4], {"cat": 1}, ["p_values"]]
ITEM_FIELDS = ["probabilities", "logits", "prediction", "id", "group", "weight", "metadata", "label"]


def random_body(rng, model, outputs):
    """About half of the bodies have one odd value, in an item or beside the items."""
    items = [rng.choice(outputs) | rng.choice(EXTRAS) for _ in range(rng.randint(1, 4))]
    body = {"model_version": model, "items": items}
    chance = rng.random()
    if chance < 0.45:
        rng.choice(items)[rng.choice(ITEM_FIELDS)] = rng.choice(ODD_VALUES)
    elif chance < 0.6:
        body[rng.choice(["model_version", "include", "unknown"])] = rng.choice(ODD_VALUES)
    return json.dumps(body).encode()


def result(predictor, body):
    """The status and the reply. Each prediction's id is new, so its recorded input stands in for it."""
    response = predictor.send(body)
    reply = response.json()
    for prediction in reply.get("predictions", ()):
        prediction["id"] = predictor.api.record(prediction)["input"]
    return response.status_code, reply


@pytest.mark.parametrize(
    ("calibration", "outputs"), [(nine_pets, CLASS_OUTPUTS), (nine_residuals, NUMBER_OUTPUTS)]
)
def test_a_body_gets_the_same_reply_when_spaces_make_it_long(shared_server, calibration, outputs):
    predictor, rng, statuses = shared_server().api.deploy(calibration()), random.Random(0), set()
    for _ in range(CASES):
        body = random_body(rng, predictor.model, outputs)
        status, reply = result(predictor, body)
        assert result(predictor, body + b" " * UNCOUNTED_BYTES) == (status, reply), body
        statuses.add(status)
    assert {200, 422} <= statuses
