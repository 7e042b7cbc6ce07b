"""Valid requests at the limits, whose cells are so short that little memory is allowed for each."""

from tests.support.data import classification
from tests.support.replies import ok

ROWS = 2_000_000


def test_weighted_examples(capped):
    content = b"prediction,label,weight\n" + b"1,2,1\n3,1,2\n" * (ROWS // 2)
    assert ok(capped.calibrate("a.csv", content, weighted=True), 201)["n"] == ROWS


def test_a_prediction_of_zeros(capped):
    classes, items = 3300, 10_000
    examples = [{"probabilities": [1] + [0] * (classes - 1), "label": 0}] * 9
    capped.api.deploy(classification(examples, classes=list(range(classes)), model_version="zeros"), "zeros")
    item = b'{"probabilities":[1%b]}' % (b",0" * (classes - 1))
    body = b'{"model_version":"zeros","items":[%b]}' % b",".join([item] * items)
    assert len(ok(capped.post("/v1/predictors/zeros/predict", body))["predictions"]) == items
