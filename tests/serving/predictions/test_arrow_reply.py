"""The columnar reply says what the JSON reply says."""

import json

import pyarrow as pa
import pytest

from tests.support.data import nine_pets
from tests.support.kinds import KINDS, deploy_kind
from tests.support.load import at_once
from tests.support.replies import ok, problem

pytestmark = pytest.mark.one_database
ARROW = {"Accept": "application/vnd.apache.arrow.stream"}


def table_of(reply):
    assert (reply.status_code, reply.headers["content-type"]) == (200, ARROW["Accept"]), reply.text
    table = pa.ipc.open_stream(reply.content).read_all()
    table.validate(full=True)
    return table, {name.decode(): json.loads(text) for name, text in table.schema.metadata.items()}


def flat(answer):
    """A JSON answer, with the columns that Arrow has for it."""
    found = {name: value for name, value in answer.items() if name not in ("interval", "uncalibrated")}
    if "interval" in answer:
        ends = answer["interval"]
        found |= {end: ends and float(ends[end]) for end in ("lower", "upper")}
        found |= {"closed": ends and ends.get("closed", True), "width": float(answer["width"])}
    if "id" in answer:
        found = {"best_guess": None, "spot_check": False} | found
        found["by_alpha"] = [*map(flat, answer.get("by_alpha", ()))] or None
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_a_retry_in_json_gives_what_arrow_gave(api, kind):
    predictor, items = deploy_kind(api, kind)
    body = predictor.body(*items, include=["classes", *["p_values"] * (kind == "sets")])
    table, about = table_of(predictor.send(body, ARROW | {"Idempotency-Key": "k"}))
    reply = ok(predictor.send(body, {"Idempotency-Key": "k"}))
    assert table.to_pylist() == [*map(flat, reply.pop("predictions"))]
    assert {name: value for name, value in about.items() if name != "uncalibrated"} == reply
    assert table_of(predictor.send(body, ARROW | {"Idempotency-Key": "k"}))[0] == table
    assert len(predictor.records()) == len(items)


@pytest.mark.parametrize("classes", [["cat", "dog", "fox"], [7, -1, 2**62]])
def test_the_columns_do_not_depend_on_the_revision_or_the_answers(api, classes):
    predictor = api.deploy(nine_pets(classes))
    before, _ = table_of(predictor.send(predictor.body([0.3, 0.3, 0.4]), ARROW))
    predictor.put(policy={"on_oversized": "best_guess", "max_size": 1}, extra_alphas=[0.5])
    after, about = table_of(predictor.send(predictor.body({"id": 1, "probabilities": [0.5, 0.5, 0]}), ARROW))
    assert before.schema == after.schema
    assert (after["set"].to_pylist(), about["classes"]) == ([classes[:2]], classes)


def test_requests_that_share_a_batch_each_get_their_own_rows_and_format(api):
    predictor = api.deploy(nine_pets())

    def item_ids(n):
        body = predictor.body(*[{"id": n, "probabilities": [1, 0, 0]}] * n)
        if n % 2:
            return table_of(predictor.send(body, ARROW))[0]["item_id"].to_pylist()
        return [answer["item_id"] for answer in ok(predictor.send(body))["predictions"]]

    assert at_once(item_ids, range(1, 17)) == [[str(n)] * n for n in range(1, 17)]


def test_a_file_gets_its_header_line_and_a_refusal_stays_json(api):
    predictor = api.deploy(nine_pets(condition_on="class"))
    path, headers = f"{predictor.path}/predict?model_version={predictor.model}", {"Content-Type": "text/csv"}
    _, about = table_of(api.send("POST", path, b"Monday\n\np_cat,p_dog,p_fox\n1,0,0\n", ARROW | headers))
    assert (about["header_line"], about["uncalibrated"]) == (3, ["fox"])
    problem(predictor.send(predictor.body([2, 0, 0]), ARROW), 422)
