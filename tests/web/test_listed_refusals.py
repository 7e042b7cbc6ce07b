"""Each operation lists the refusals that it gives. They are provoked, and compared with the document."""

import json
import re
from collections import defaultdict

import pytest

from app.web.problems import STATUS
from tests.feedback.alarms.test_alarms import MISS, alarms, sound
from tests.feedback.reports.test_alarm import observe
from tests.support.data import named, nine_pets, nine_residuals, with_column, with_example
from tests.support.document import operations_of
from tests.support.in_process import InProcess
from tests.support.replies import ok, problem
from tests.support.trail import archive

# These take a stalled caller, a bug, a flood, an outage or days of waiting, and have tests of their own.
NOT_PROVOKED = {"request_timeout", "internal_error", "overloaded", "storage_unavailable", "expired"}
RETRY = {"Idempotency-Key": "once"}


def listed(operation):
    return {
        (int(status), code)
        for status, response in operation["responses"].items()
        for code in re.findall(r"^- `(\w+)`: \S", response["description"], re.MULTILINE)
    }


class Witness:
    """Notes the refusals that each operation gives."""

    def __init__(self, operations):
        self.operations, self.seen = operations, defaultdict(set)

    def __call__(self, response):
        if response.is_error:
            response.read()
            request, status = response.request, response.status_code
            name = next(
                name
                for name, each in self.operations.items()
                if each["method"] == request.method
                and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", each["path"]), request.url.path)
            )
            self.seen[name].add((status, problem(response, status)["code"]))


def provoke_by_shape(service, keyless, operation):
    method, path = operation["method"], re.sub(r"\{\w+\}", "x", operation["path"])
    keyless.request(method, path, headers={"Origin": "http://another.example"})
    service.anonymous.request(method, path)
    service.client.request(method, path, params={"unknown": 1})
    service.client.request(method, path, headers={"Coverset-Project": "nowhere"})
    for headers in {}, {"Content-Type": "image/png"}, {"Content-Length": str(2**40)}:
        service.client.request(method, path, content=b"{", headers=headers)


def provoke_by_examples(api):
    fresh = named(nine_residuals())
    for body in with_column(fresh, "id", ["same"] * 9), with_column(fresh, "unit", ["same"] * 9):
        api.try_calibrate(body)
        api.try_compare(body)
        api.send("POST", "/v1/backtests", body | {"calibrate_on": 5})
    api.compare(with_column(fresh, "unit", ["used", *range(8)]))
    api.try_calibrate(fresh)

    predictor = api.deploy(nine_residuals(model_version=fresh["model_version"]))
    predictor.try_recalibrate(model_version="another")
    made = predictor.predict(*[{"id": "twice", "unit": "used", "prediction": 1}] * 2)
    predictor.try_outcomes([{"item_id": "twice", "label": 1}])
    predictor.label(made[:1], [1])
    predictor.try_recalibrate()
    predictor.label(made, [1, 1])
    predictor.try_recalibrate()
    predictor.try_recalibrate(per_unit="max")


def provoke_by_state(api, database, folder):
    predictor = api.deploy(nine_residuals())
    for ending in "predict", "outcomes":
        api.send("POST", f"{predictor.path}/{ending}", b"{")
    accepted = predictor.one(1)
    api.try_review(accepted, 1)
    predictor.put(policy={"max_width": 1, "on_oversized": "review"})
    flagged = predictor.one(1)
    for _ in range(2):
        api.try_review(flagged, 1)
    predictor.try_predict(1, model_version="another")
    api.try_put(predictor.name, api.calibrate(nine_pets()))
    api.try_put(predictor.name, predictor.calibration, {"If-Match": '"old"'})
    api.client.delete(predictor.path, headers={"If-Match": '"old"'})
    api.client.delete(predictor.path)
    predictor.try_predict(1)

    drifting = sound(api)
    observe(drifting, [MISS] * 40)
    for note in "first", "second":
        api.send("POST", f"/v1/alarms/{alarms(drifting)[0]['id']}/acknowledge", {"note": note})

    archive(database, folder)
    api.try_review(flagged, 1)
    for ending in "", "/replay":
        api.client.get(f"/v1/predictions/{flagged['id']}{ending}")


def provoke_by_retries(api):
    def store(method, path, body=None):
        """Stores a request under a key, and then sends the key with another body."""
        first = api.send(method, path, body, RETRY)
        assert first.is_success, first.text
        api.send(method, path, json.dumps(body) + " ", RETRY)
        stored.append((method, path, body))
        return first.json()

    stored, person = [], {"id": "ann-1", "unit": "ann"}
    predictor = api.deploy(nine_residuals(), policy={"max_width": 1, "on_oversized": "review"})
    (made,) = store("POST", f"{predictor.path}/predict", predictor.body(person | {"prediction": 1}))[
        "predictions"
    ]
    store("POST", f"{predictor.path}/outcomes", {"outcomes": [{"item_id": "ann-1", "label": 1}]})
    store("POST", f"/v1/reviews/{made['id']}", {"label": 1, "note": "Asked Ann"})
    store("POST", f"{predictor.path}/recalibrate", {})
    store("POST", "/v1/calibrations", with_example(named(nine_residuals()), 0, **person))
    compared = with_example(named(nine_residuals()), 0, **person)
    store("POST", "/v1/comparisons", {"scores": [compared.pop("score")]} | compared)
    store("PUT", predictor.path, {"calibration_id": predictor.calibration["id"]})
    store("PUT", "/v1/projects/team", {})
    drifting = sound(api)
    observe(drifting, [MISS] * 40)
    store("POST", f"/v1/alarms/{alarms(drifting)[0]['id']}/acknowledge", {})
    ok(api.send("POST", "/v1/erasures", {"unit": "ann"}), 201)
    for request in stored:
        api.send(*request, RETRY)
    for query in {"model_version": predictor.model}, {}:
        api.client.delete(predictor.path, params=query, headers=RETRY)


@pytest.mark.slow
def test_each_operation_lists_exactly_the_refusals_that_it_gives(document, new_database, tmp_path):
    operations = operations_of(document)
    witness = Witness(operations)
    with (
        InProcess(new_database("sqlite")) as service,
        InProcess(new_database("sqlite"), admin_key=None) as local,
    ):
        for client in service.client, service.anonymous, local.client:
            client.event_hooks = {"response": [witness]}
        for operation in operations.values():
            provoke_by_shape(service, local.client, operation)
        provoke_by_examples(service.api)
        provoke_by_retries(service.api)
        provoke_by_state(service.api, service.database, tmp_path)
    differences = {
        name: {each for each in listed(operation) if each[1] not in NOT_PROVOKED} ^ witness.seen[name]
        for name, operation in operations.items()
    }
    assert {name: found for name, found in differences.items() if found} == {}


def test_each_refusal_is_listed_under_its_own_status(document):
    found = set()
    for operation in operations_of(document).values():
        assert all(status.isdigit() for status in operation["responses"])
        found |= listed(operation)
    # A method that a path does not take is no operation.
    assert found == {(status, code) for code, status in STATUS.items() if code != "method_not_allowed"}
