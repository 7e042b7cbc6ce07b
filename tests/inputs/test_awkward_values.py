"""Values that parsers and databases choke on: each is served and read back, or refused. None is a 500."""

import json

import pytest

from tests.support.data import nine_pets, nine_residuals, unique, with_column, with_example
from tests.support.replies import ok, problem

HERE = "@here@"
AWKWARD_JSON = {
    "NUL": r'"a\u0000b"',
    "lone surrogate": r'"a\ud800b"',
    "empty text": '""',
    "long text": json.dumps("".join(f"{i * i:x}" for i in range(20_000))),
    "markup": json.dumps("'; -- %s {0} <b>\n\"\\"),
    "past int32": str(2**31),
    "past int64": str(2**64),
    "past float64": "9" * 400,
    "past Python's integer text": "9" * 5000,
    "tiny": "5e-324",
    "largest float": "1.7976931348623157e308",
    "NaN": "NaN",
    "null": "null",
    "empty object": "{}",
    "NUL as a key": r'{"\u0000": 1}',
    "surrogate as a key": r'{"\udc00": 1}',
    "nested": "[" * 900 + "]" * 900,
    "nested past the stack": '{"a":' * 20_000 + "1" + "}" * 20_000,
}
AWKWARD_IN_URLS = [
    "%00",
    "%ED%A0%80",
    "%FF",
    "'%22%25",
    "-1",
    str(2**31),
    str(2**63),
    "9" * 5000,
    "0001-01-01T00:00:00%2B23:59",
    "9999-12-31T23:59:59-23:59",
]
awkward_json = pytest.mark.parametrize("text", AWKWARD_JSON.values(), ids=AWKWARD_JSON)


def accepted(api, method, path, body, text):
    """The reply to a body with `text` in place of HERE, or None if it was refused in good order."""
    response = api.send(method, path, json.dumps(body).replace(json.dumps(HERE), text))
    if response.is_success:
        return ok(response, 200, 201)
    problem(response, 400, 409, 413, 422)
    return None


@awkward_json
def test_in_a_calibration(api, text):
    fields = ("model_version", "description", "alpha", "score", "classes", "examples")
    bodies = [nine_pets() | {field: HERE} for field in fields] + [
        nine_pets(["cat", HERE, "fox"]),
        nine_pets([1, HERE, 3]),
    ]
    bodies += [with_column(nine_residuals(), field, [HERE, *"abcdefgh"]) for field in ("id", "group", "unit")]
    bodies += [with_example(nine_residuals(), 0, **{field: HERE}) for field in ("prediction", "label")]
    bodies += [with_example(nine_pets(), 0, **{field: HERE}) for field in ("probabilities", "label")]
    bodies += [
        with_column(nine_residuals(), "label", [HERE] * 9),
        with_example(nine_pets([1, 2, 3]), 0, label=HERE),
    ]
    for body in bodies:
        if calibration := accepted(api, "POST", "/v1/calibrations", body, text):
            assert api.get(f"/v1/calibrations/{calibration['id']}") == calibration
            assert len(api.all(f"/v1/calibrations/{calibration['id']}/examples")) == 9
            ok(api.try_put(unique("predictor"), calibration), 201)


@awkward_json
def test_in_a_revision(api, text):
    classes, numbers = api.deploy(nine_pets()), api.deploy(nine_residuals())
    for predictor, output, fields in [
        (classes, [1, 0, 0], {"calibration_id": HERE}),
        (classes, [1, 0, 0], {"policy": HERE}),
        (classes, [1, 0, 0], {"policy": {"on_empty": HERE}}),
        (classes, [1, 0, 0], {"policy": {"max_size": HERE}}),
        (numbers, 1, {"policy": {"max_width": HERE}}),
    ]:
        accepted(api, "PUT", predictor.path, {"calibration_id": predictor.calibration["id"]} | fields, text)
        assert api.record(predictor.one(output))["predictor"] == predictor.name


@awkward_json
def test_in_a_prediction(api, text):
    classes, numbers = api.deploy(nine_pets()), api.deploy(nine_residuals())
    items = [{field: HERE} for field in ("id", "group", "unit", "metadata", "prediction")]
    items.append({"metadata": {"inner": HERE}})
    requests = [(numbers, numbers.body({"prediction": 1} | item)) for item in items]
    requests += [(numbers, numbers.body(1, **{field: HERE})) for field in ("model_version", "items")]
    rows = [HERE, [HERE, 0, 1], {"cat": HERE, "dog": 0, "fox": 1}, [{"label": HERE, "score": 1}]]
    requests += [(classes, classes.body({"probabilities": row})) for row in rows]
    stored = 0
    for predictor, body in requests:
        if reply := accepted(api, "POST", f"{predictor.path}/predict", body, text):
            stored += 1
            (prediction,) = reply["predictions"]
            assert api.record(prediction).items() >= prediction.items()
            assert api.get(f"/v1/predictions/{prediction['id']}/replay")["matches"]
    assert len(classes.records() + numbers.records()) == stored


@pytest.mark.parametrize("text", AWKWARD_IN_URLS, ids=lambda text: text[:24])
def test_in_a_url(api, text):
    predictor = api.deploy(nine_residuals())
    prediction = predictor.one({"prediction": 1, "id": "a"})["id"]
    examples = f"/v1/calibrations/{predictor.calibration['id']}/examples"
    lists = ["/v1/calibrations", examples, "/v1/predictors", f"{predictor.path}/revisions", "/v1/predictions"]
    filters = ["predictor", "model_version", "revision", "calibration_id", "item_id", "since", "until"]
    urls = [f"{path}?{name}=@" for path in lists for name in ("cursor", "limit")]
    urls += [f"/v1/predictions?{name}=@" for name in filters]
    urls += ["/v1/calibrations?model_version=@", "/v1/calibrations?@=1", "/@"]
    urls += ["/v1/calibrations/@", "/v1/calibrations/@/examples", "/v1/predictors/@/revisions"]
    urls += ["/v1/predictors/@", "/v1/predictions/pred_@", f"/v1/predictions/{prediction}@/replay"]
    for url in urls:
        response = api.client.get(url.replace("@", text))
        assert response.status_code in (200, 404, 422), url
        assert response.json()
    problem(api.client.delete(f"{predictor.path}?model_version={text}"), 404, 409, 422)
    problem(api.client.delete(f"/v1/predictors/x{text}"), 404, 422)
    problem(api.send("POST", f"/v1/predictors/x{text}/predict", predictor.body(1)), 404, 422)
