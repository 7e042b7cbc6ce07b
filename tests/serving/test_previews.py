"""What a PUT says that it will do, and when it does nothing."""

from tests.support.api import Predictor, warning_codes
from tests.support.data import nine_pets, nine_residuals, unique, with_column
from tests.support.replies import ok

NO_ACTIONS = {"accept": 0, "abstain": 0, "review": 0, "best_guess": 0}


def preview(predictor, calibration, **fields):
    return ok(
        predictor.api.send(
            "PUT", f"{predictor.path}?dry_run=true", {"calibration_id": calibration["id"], **fields}
        )
    )


def test_repeating_the_puts_of_several_models_adds_no_revision(api):
    first = api.deploy(nine_pets())
    second = api.deploy(nine_pets(), first.name)
    replies = [each.put() for each in (first, second, first)]
    assert [(reply["revision"], reply["model_version"]) for reply in replies] == [
        (1, first.model),
        (2, second.model),
        (1, first.model),
    ]
    assert first.put(label_delay_seconds=5)["revision"] == 3
    assert second.put(label_delay_seconds=5).items() >= {"revision": 2, "label_delay_seconds": 5}.items()
    assert second.put(policy={"max_size": 1})["revision"] == 4


def test_a_dry_run_shows_the_actions_of_recent_traffic_and_stores_nothing(api):
    predictor = api.deploy(nine_pets())
    predictor.predict([1, 0, 0], [0.5, 0.5, 0], [0.34, 0.33, 0.33])
    stricter = api.calibrate({"from": predictor.calibration["id"], "alpha": 0.1})
    found = preview(predictor, stricter, policy={"max_size": 1, "on_oversized": "review"})
    assert (found["adds_revision"], found["recent_predictions"], found["warnings"]) == (True, 3, [])
    assert [
        (found[when]["target"], found[when]["fields"], found[when]["actions"]) for when in ("before", "after")
    ] == [
        (0.8, ["probabilities"], NO_ACTIONS | {"accept": 2, "abstain": 1}),
        (0.9, ["probabilities"], NO_ACTIONS | {"accept": 1, "abstain": 1, "review": 1}),
    ]
    assert (
        preview(predictor, predictor.calibration)["adds_revision"],
        api.get(predictor.path)["revision"],
    ) == (False, 1)

    absent = Predictor(api, unique("new"), stricter)
    assert (preview(absent, stricter)["before"], api.client.get(absent.path).status_code) == (None, 404)


def test_a_put_warns_if_it_will_refuse_the_callers(api):
    body = with_column(nine_residuals(), "group", "a" * 9)
    grouped, plain, idle = (api.deploy(body) for _ in range(3))
    grouped.predict({"prediction": 1, "group": "a"})
    plain.predict({"prediction": 1, "group": "a"}, 2)
    by_group = api.calibrate(body | {"condition_on": "group"})
    assert (
        preview(plain, by_group)["after"].items() >= {"fields": ["prediction", "group"], "refused": 1}.items()
    )
    replies = [ok(api.try_put(each.name, by_group)) for each in (grouped, plain, idle)]
    assert [warning_codes(reply) for reply in replies] == [[], ["callers_refused"], ["callers_refused"]]
    assert "must now hold group. 1 of its last 2" in replies[1]["warnings"][0]["message"]

    asking = api.deploy(nine_pets())
    ok(asking.try_predict([1, 0, 0], include=["p_values"]))
    by_class = api.calibrate({"from": asking.calibration["id"], "condition_on": "class"})
    assert "p_values" in preview(asking, by_class)["warnings"][0]["message"]


def test_a_put_warns_if_every_threshold_is_infinite(api):
    predictor, retry = api.deploy(nine_residuals(alpha=0.01)), {"Idempotency-Key": unique("key")}
    for _ in range(2):
        assert warning_codes(predictor.put(headers=retry)) == ["infinite_thresholds"]


def test_the_review_queue_filters_by_model(api):
    policy = {"max_size": 1, "on_oversized": "review"}
    live = api.deploy(nine_pets(), policy=policy)
    answer, _ = live.one([0.5, 0.5, 0]), api.deploy(nine_pets(), live.name).one([0.5, 0.5, 0])
    assert len(api.all("/v1/reviews", predictor=live.name)) == 2
    assert [entry["id"] for entry in api.all("/v1/reviews", model_version=live.model, status="open")] == [
        answer["id"]
    ]
