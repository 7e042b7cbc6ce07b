"""JSON that would take many times its size as Python objects, or that asks for a far larger reply."""

import json

import pytest

from tests.inputs.memory.capped import MB, numbered, repeated
from tests.support.data import classification
from tests.support.replies import ok, problem

SIZE = 20 * MB
NESTS = b"[[[[[[[[]]]]]]]]"
PREDICT, OUTCOMES = "/v1/predictors/numbers/predict", "/v1/predictors/numbers/outcomes"
# The fields of each request, the name of its rows, and a row with a place for any value.
RECIPE = b'"model_version":"m","alpha":0.1'
EXAMPLE = b'{"probabilities":%b,"label":0}'
REQUESTS = {
    "/v1/calibrations": (RECIPE + b',"score":"lac"', b"examples", EXAMPLE),
    "/v1/comparisons": (RECIPE + b',"scores":["lac"]', b"examples", EXAMPLE),
    "/v1/predictors/pets/predict": (b'"model_version":"pets"', b"items", b'{"probabilities":%b}'),
    OUTCOMES: (b'"on_unknown":"skip"', b"outcomes", b'{"item_id":"a","label":%b}'),
    "/v1/splits": (b'"fractions":{"a":0.5,"b":0.5}', b"units", b"%b"),
}


def items(rows):
    return b'{"model_version":"numbers","items":[%b]}' % rows


@pytest.mark.parametrize("path", REQUESTS)
def test_one_huge_row(capped, path):
    fields, noun, row = REQUESTS[path]
    body = b'{%b,"%b":[%b]}' % (fields, noun, row % (b"[%b]" % repeated(NESTS, SIZE)))
    problem(capped.post(path, body), 413, mentions=[f"{noun.decode()}[0]"])


@pytest.mark.parametrize("path", REQUESTS)
def test_huge_fields_beside_the_rows(capped, path):
    fields, noun, row = REQUESTS[path]
    for more in [
        repeated(b'"a":0', SIZE),
        b'"%b":0' % ("😀" + "a" * SIZE).encode(),
        b'"description":[%b]' % repeated(b"0.1", SIZE),
        b'"classes":[%b]' % repeated(NESTS, 8 * MB),
        b",".join(b'"f%d":[%b]' % (i, repeated(NESTS, SIZE // 100)) for i in range(100)),
    ]:
        problem(capped.post(path, b'{%b,%b,"%b":[%b]}' % (fields, more, noun, row % b"1")), 413)


def test_a_field_full_of_faults(capped):
    problem(capped.post("/v1/keys", b'{"name":"k","scopes":[%b]}' % repeated(b"1", MB)), 413)
    problem(capped.post("/v1/keys", b'{"name":"k","scopes":[%b]}' % repeated(b"1", MB // 4)), 422)
    file = ("a.csv", b"prediction,label\n1,2")
    for columns in [b'{"label":[%b]}' % repeated(b"1", 990_000), b"{%b}" % numbered(b'"%d":1', 4 * MB)]:
        problem(capped.calibrate(*file, columns=columns.decode()), 422, loc=["columns"])
    problem(capped.calibrate(*file, classes=f"[{repeated(NESTS, 8 * MB).decode()}]"), 413)


@pytest.mark.parametrize("size", [4 * MB, 8 * MB])
def test_the_longest_rows_that_are_decoded(capped, size):
    row = b'{"prediction":1,"metadata":{"a":[%b]}}' % repeated(NESTS, size)
    problem(capped.post(PREDICT, items(row)), 422, loc=["items", 0, "metadata"])
    for outputs in [b"[%b]" % repeated(b"0", size), b"{%b}" % numbered(b'"%d":0', size)]:
        body = b'{"model_version":"pets","items":[{"probabilities":%b}]}' % outputs
        problem(capped.post("/v1/predictors/pets/predict", body), 422, loc=["items", 0])


def test_many_long_rows(capped):
    rows = repeated(b'{"probabilities":[%b]}' % repeated(b"0", 100_000), 2 * SIZE)
    body = b'{"model_version":"pets","items":[%b]}' % rows
    problem(capped.post("/v1/predictors/pets/predict", body), 422, loc=["items", 0])
    rows = repeated(b'{"item_id":"a","label":[%b]}' % repeated('"ā"'.encode(), 100_000), 2 * SIZE)
    problem(capped.post("/v1/predictors/tags/outcomes", b'{"outcomes":[%b]}' % rows), 422)


def test_metadata_that_fits_is_stored_and_read_back(capped):
    metadata = b'{"a":[%b]}' % repeated(NESTS, 4000)
    reply = ok(capped.post(PREDICT, items(repeated(b'{"prediction":1,"metadata":%b}' % metadata, 10 * MB))))
    with capped.bounded(10 * MB):
        assert capped.api.record(reply["predictions"][-1])["input"]["metadata"] == json.loads(metadata)


@pytest.mark.parametrize(("end", "status"), [(b"NaN}]}", 422), (b"-Infinity}]}", 422), (b"1}]", 400)])
def test_a_fault_at_the_very_end(capped, end, status):
    row = b'{"prediction":1,"label":'
    rows = repeated(row + b"2}", SIZE) + b"," + row + end
    body = b'{%b,"score":"absolute_residual","examples":[%b' % (RECIPE, rows)
    place = ["examples", rows.count(row) - 1, "label"] if status == 422 else None
    problem(capped.post("/v1/calibrations", body), status, loc=place)


def test_a_reply_of_long_names(capped):
    names = [f"{i:01000}" for i in range(100)]
    sure, unsure = [1] + [0] * 99, [0.01] * 100
    examples = [{"probabilities": unsure, "label": names[0]}] * 9
    predictor = capped.api.deploy(classification(examples, names))

    def send(outputs):
        return capped.post(f"{predictor.path}/predict", json.dumps(predictor.body(*outputs)))

    problem(send([unsure] * 5000), 413, mentions=["reply", "COVERSET_MAX_PREDICT_BYTES"])
    assert not predictor.records()
    assert {p["size"] for p in ok(send([sure] * 5000))["predictions"]} == {1}
    assert {p["size"] for p in ok(send([unsure] * 50))["predictions"]} == {100}


def test_a_reply_of_uncalibrated_classes_or_of_p_values(capped):
    examples = [{"probabilities": [1] + [0] * 1999, "label": 0}] * 9
    predictor = capped.api.deploy(classification(examples, range(2000)))
    rows = repeated(json.dumps({"probabilities": examples[0]["probabilities"]}).encode(), SIZE)
    body = b'{"model_version":"%b","include":["p_values"],"items":[%b]}' % (predictor.model.encode(), rows)
    problem(capped.post(f"{predictor.path}/predict", body), 413, mentions=["reply"])

    names = ["a" * 1000, *(f"{i:01000}" for i in range(49))]
    examples = [{"probabilities": [1] + [0] * 49, "label": names[0]}] * 9
    predictor = capped.api.deploy(classification(examples, names, condition_on="class"))
    body = json.dumps(predictor.body(*[examples[0]["probabilities"]] * 1000))
    problem(capped.post(f"{predictor.path}/predict", body), 413, mentions=["reply"])


def test_a_reply_of_long_parts(capped):
    fractions = json.dumps({"a" * 200: 0.5, "b" * 200: 0.5}).encode()
    body = b'{"fractions":%b,"units":[%b]}' % (fractions, repeated(b"1", 3 * MB))
    problem(capped.post("/v1/splits", body), 413, mentions=["reply"])
