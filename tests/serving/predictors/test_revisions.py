"""A predictor's revisions, and which of them serves a request."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.data import nine_pets, nine_residuals, unique
from tests.support.replies import ok, problem


def revisions(predictor):
    return [revision["revision"] for revision in predictor.api.all(f"{predictor.path}/revisions", limit=3)]


def test_the_first_put_creates_revision_1(api):
    calibration, name = api.calibrate(nine_pets()), unique("Pets_v1.0")
    revision = ok(api.try_put(name, calibration), 201)
    expected = {
        "name": name,
        "revision": 1,
        "calibration_id": calibration["id"],
        "model_version": calibration["model_version"],
        "created_by": "admin",
    }
    assert revision.items() >= expected.items()
    assert api.get(f"/v1/predictors/{name}").items() >= revision.items()


def test_each_change_appends_a_revision_and_a_repeat_appends_none(api):
    predictor = api.deploy(nine_residuals(alpha=0.25))
    first, wider = (
        predictor.calibration,
        api.calibrate(nine_residuals(alpha=0.1, model_version=predictor.model)),
    )
    for calibration, revision, width in [(first, 1, 16), (wider, 2, 18), (wider, 2, 18), (first, 3, 16)]:
        assert ok(api.try_put(predictor.name, calibration), 200)["revision"] == revision
        reply = predictor.reply(0)
        assert (reply["revision"], reply["calibration_id"]) == (revision, calibration["id"])
        assert reply["predictions"][0]["width"] == width
    assert revisions(predictor) == [3, 2, 1]


def test_racing_changes_each_get_their_own_revision(api):
    calibration, name = api.calibrate(nine_residuals()), unique("predictor")
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda w: api.try_put(name, calibration, policy={"max_width": w}), range(1, 9))
        )
    assert sorted(reply.status_code for reply in replies) == [200] * 7 + [201]
    assert sorted(reply.json()["revision"] for reply in replies) == list(range(1, 9))


def test_if_match_lets_exactly_one_of_several_updates_through(api):
    predictor = api.deploy(nine_residuals())
    guard = {"If-Match": api.client.get(predictor.path).headers["etag"]}

    def update(width):
        return api.try_put(predictor.name, predictor.calibration, guard, policy={"max_width": width})

    with ThreadPoolExecutor(6) as pool:
        winner, *losers = sorted(pool.map(update, range(1, 7)), key=lambda reply: reply.status_code)
    assert ok(winner)["revision"] == 2
    assert winner.headers["etag"] == api.client.get(predictor.path).headers["etag"] != guard["If-Match"]
    for loser in losers:
        problem(loser, 412)
    assert revisions(predictor) == [2, 1]


def test_if_match_star_needs_the_predictor_to_exist(api):
    predictor, star = api.deploy(nine_residuals()), {"If-Match": "*"}
    ok(api.try_put(predictor.name, predictor.calibration, star))
    problem(api.try_put(unique("predictor"), predictor.calibration, star), 412)


@pytest.mark.parametrize("name", ["-a", ".a", "_a", "a b", "é", "a%0A", "a" * 101])
@pytest.mark.one_database
def test_a_bad_name_is_refused(api, name):
    problem(api.try_put(name, api.calibrate(nine_residuals())), 422, mentions=["name"])


def test_names_may_be_100_long_and_differ_by_case(api):
    name = unique("7a").ljust(100, "a")
    lower, upper = api.deploy(nine_residuals(), name), api.deploy(nine_pets(), name.upper())
    assert "interval" in lower.one(1)
    assert "set" in upper.one([1, 0, 0])


def test_an_unknown_calibration_is_a_bad_value(api):
    name = unique("predictor")
    problem(api.try_put(name, {"id": "cal_missing"}), 422, mentions=["cal_missing"])
    problem(api.client.get(f"/v1/predictors/{name}"), 404)


@pytest.mark.parametrize(("method", "tail"), [("GET", ""), ("GET", "/revisions"), ("DELETE", "")])
def test_an_unknown_predictor_is_not_found(api, method, tail):
    problem(api.client.request(method, f"/v1/predictors/nobody{tail}"), 404, mentions=["nobody"])


def test_each_model_keeps_its_own_threshold_during_a_rollout(api):
    old = api.deploy(nine_residuals(alpha=0.25))
    new = api.deploy(nine_residuals(alpha=0.7), old.name)
    assert (old.reply(0)["revision"], old.one(0)["width"]) == (1, 16)
    assert (new.reply(0)["revision"], new.one(0)["width"]) == (2, 6)
    response = old.try_predict(0, model_version="a-third")
    problem(response, 409, code="model_mismatch", mentions=[old.model, new.model])

    shown = api.get(old.path)
    assert (shown["revision"], shown["model_version"], len(shown["models"])) == (2, new.model, 2)
    assert old.model in str(shown["models"])
    assert [p["revision"] for p in api.all("/v1/predictors", limit=1000) if p["name"] == old.name] == [2]


def test_a_predictor_keeps_its_task_even_when_retired(api):
    predictor, other_task = api.deploy(nine_pets()), api.calibrate(nine_residuals())
    problem(api.try_put(predictor.name, other_task), 409, code="model_mismatch")
    assert revisions(predictor) == [1]
    api.client.delete(predictor.path)
    problem(api.try_put(predictor.name, other_task), 409, code="model_mismatch")


@pytest.mark.parametrize("classes", [[2, 1, 0], [0, 1, 3], ["0", "1", "2"]])
def test_a_model_keeps_its_classes_but_a_new_model_may_have_others(api, classes):
    predictor = api.deploy(nine_pets([0, 1, 2]))
    changed = api.calibrate(nine_pets(classes, model_version=predictor.model))
    problem(api.try_put(predictor.name, changed), 409, code="model_mismatch")
    assert api.deploy(nine_pets(classes), predictor.name).one([0, 0, 1])["set"] == classes[2:]


def test_a_retired_predictor_keeps_its_records_and_can_be_revived(api):
    predictor = api.deploy(nine_residuals())
    before = predictor.one(1)
    for _ in range(2):
        assert api.client.delete(predictor.path).status_code == 204
    problem(predictor.try_predict(1), 410)
    assert [record["id"] for record in predictor.records()] == [before["id"]]
    assert api.get(f"/v1/predictions/{before['id']}/replay")["matches"]

    revived = ok(api.try_put(predictor.name, predictor.calibration), 200)
    assert predictor.reply(1)["revision"] == revived["revision"] > 1


def test_one_model_can_be_retired_alone(api):
    old = api.deploy(nine_residuals())
    new = api.deploy(nine_residuals(), old.name)
    old.one(1)
    assert api.client.delete(old.path, params={"model_version": old.model}).status_code == 204
    problem(old.try_predict(1), 410)
    assert new.reply(1)["revision"] == 2
    assert old.model not in str(api.get(old.path)["models"])


def test_reviving_one_model_leaves_the_others_retired(api):
    old = api.deploy(nine_residuals())
    new = api.deploy(nine_residuals(), old.name)
    api.client.delete(old.path)
    new.put()
    assert new.one(1)["condition"] == "ok"
    problem(old.try_predict(1), 410)


def test_a_mistyped_retirement_retires_nothing(api):
    predictor = api.deploy(nine_residuals())
    problem(api.client.delete(predictor.path, params={"model": predictor.model}), 422)
    for model in ("another", ""):
        problem(api.client.delete(predictor.path, params={"model_version": model}), 404, 409, 422)
    assert predictor.one(1)["condition"] == "ok"
