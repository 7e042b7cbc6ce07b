"""The record of a prediction: reading it, finding it, and computing it again."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.support.data import nine_pets, nine_residuals, unique
from tests.support.replies import problem
from tests.support.trail import without_triggers


def ids(records):
    return [record["id"] for record in records]


def test_a_record_holds_all_that_is_needed_to_work_the_set_out(api):
    predictor = api.deploy(nine_pets(), policy={"max_size": 1, "on_oversized": "review"})
    item = {
        "id": "order-17",
        "probabilities": [0.5000000000000001, 0.5, 5e-324],
        "group": "north",
        "unit": "customer-3",
        "metadata": {"tags": ["a", None, True], "big": 2**63 + 1, "nested": {"é": 0.1}},
    }
    _, prediction = predictor.predict([1, 0, 0], item)
    record = api.record(prediction)
    copied = ("model_version", "score", "alpha", "n", "k", "threshold", "tie_rule", "tie_tolerance")
    expected = prediction | {field: predictor.calibration[field] for field in copied}
    expected |= {
        "predictor": predictor.name,
        "revision": 1,
        "policy": predictor.put()["policy"],
        "calibration_id": predictor.calibration["id"],
        "created_by": "admin",
        "input": item,
    }
    assert {field: record[field] for field in expected} == expected
    assert predictor.records()[0] == record


def test_times_are_utc_whatever_zone_the_server_is_in(serve, database, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    monkeypatch.setenv("PGTZ", "America/Lima")
    api = serve(database).api
    start = datetime.now(UTC)
    predictor = api.deploy(nine_residuals())
    for record in (predictor.calibration, api.get(predictor.path), api.record(predictor.one(1))):
        created = datetime.fromisoformat(record["created_at"])
        assert created.utcoffset() == timedelta(0)
        assert start <= created <= datetime.now(UTC)
    assert len(predictor.records(since=start.isoformat())) == 1


@pytest.mark.parametrize(
    ("build", "alpha", "output", "field"),
    [
        (nine_pets, 0.2, [0.5, 0.5, 0], "set"),
        (nine_pets, 0.2, [0.4, 0.3, 0.3], "set"),
        (nine_residuals, 0.2, 0.1, "interval"),
        (nine_residuals, 0.05, 1, "interval"),
    ],
)
def test_a_record_and_its_replay_outlast_later_revisions(api, build, alpha, output, field):
    predictor = api.deploy(build(alpha=alpha), policy={"on_empty": "best_guess"})
    prediction = predictor.one(output)
    record = api.record(prediction)
    api.deploy(build(alpha=0.7, model_version=predictor.model), predictor.name, policy={"on_empty": "review"})

    assert api.record(prediction) == record
    replay = api.get(f"/v1/predictions/{prediction['id']}/replay")
    assert replay["matches"] is True
    assert replay["recorded"] == replay["replayed"]
    for name in ("threshold", field, "action"):
        assert replay["replayed"][name] == record[name]


def test_filters_pick_single_predictions_out_of_their_requests(api):
    old = api.deploy(nine_pets(), policy={"max_size": 1, "on_oversized": "review"})
    new = api.deploy(nine_pets(), old.name)
    item_id = unique("item")
    items = [[1, 0, 0], {"probabilities": [0.4, 0.3, 0.3], "id": item_id}, [0.5, 0.5, 0]]
    made = ids(old.predict(*items) + new.predict(*items) + new.predict(items[0]))
    for filters, expected in [
        ({"predictor": old.name}, range(7)),
        ({"model_version": old.model}, [0, 1, 2]),
        ({"calibration_id": new.calibration["id"]}, [3, 4, 5, 6]),
        ({"predictor": old.name, "revision": 1}, [0, 1, 2]),
        ({"item_id": item_id}, [1, 4]),
        ({"item_id": item_id[:-1]}, []),
        ({"item_id": item_id, "model_version": new.model}, [4]),
        ({"item_id": item_id, "action": "accept"}, []),
        ({"predictor": old.name, "condition": "ok"}, [0, 3, 6]),
        ({"predictor": old.name, "condition": "empty"}, [1, 4]),
        ({"predictor": old.name, "action": "review"}, [2, 5]),
        ({"predictor": old.name, "action": "review", "condition": "empty"}, []),
        ({"predictor": unique("nobody")}, []),
    ]:
        for limit in (1, 100):
            found = ids(api.all("/v1/predictions", limit=limit, **filters))
            assert found == [made[i] for i in reversed(expected)], filters


def test_any_mix_of_filters_agrees_with_filtering_the_whole_list(api):
    rng, prefix = random.Random(0), unique("item")
    first = api.deploy(nine_pets(), policy={"max_size": 1, "on_oversized": "review"})
    models = [first, api.deploy(nine_pets(), first.name)]
    rows = [[1, 0, 0], [0.4, 0.3, 0.3], [0.5, 0.5, 0]]
    for _ in range(30):
        count = rng.choice([1, 2, 40])
        items = [
            {"probabilities": rng.choice(rows), "id": f"{prefix}{rng.randrange(9)}"} for _ in range(count)
        ]
        rng.choice(models).predict(*items)
        if rng.random() < 0.3:
            first.records(item_id="none")  # Reading in between splits the look-up data into several runs.
    records = first.records(limit=1000)
    fields = ["model_version", "revision", "calibration_id", "item_id", "condition", "action"]
    for _ in range(25):
        filters = {field: rng.choice(records)[field] for field in rng.sample(fields, rng.randint(1, 3))}
        since, until = sorted(record["created_at"] for record in rng.sample(records, 2))
        expected = [r for r in records if r.items() >= filters.items() and since <= r["created_at"] < until]
        assert first.records(limit=23, since=since, until=until, **filters) == expected, filters


def test_replay_notices_an_input_that_was_altered_behind_the_triggers(serve, new_database):
    server = serve(new_database("sqlite"))
    predictor = server.api.deploy(nine_pets())
    cat, _ = predictor.one([1, 0, 0]), predictor.one([0, 1, 0])
    without_triggers(server.database)
    server.database.execute("UPDATE requests SET outputs = (SELECT outputs FROM requests ORDER BY key DESC)")
    replay = server.api.get(f"/v1/predictions/{cat['id']}/replay")
    assert (replay["matches"], replay["recorded"]["set"], replay["replayed"]["set"]) == (
        False,
        ["cat"],
        ["dog"],
    )


def test_an_item_id_finds_every_prediction_that_bore_it(api):
    predictor = api.deploy(nine_residuals())
    made = predictor.predict(*({"prediction": 1, "id": name} for name in (7, "07", "7", "%", 7)))
    assert ids(predictor.records(item_id="7", limit=2)) == ids(made[::-2])
    assert ids(predictor.records(item_id="%")) == ids(made[3:4])


def test_a_window_includes_its_start_and_excludes_its_end(api):
    predictor = api.deploy(nine_residuals())
    first, second, third = (api.record(predictor.one(i)) for i in range(3))
    edge = second["created_at"]
    elsewhere = datetime.fromisoformat(edge).astimezone(timezone(timedelta(hours=5.5))).isoformat()
    for moment in (edge, elsewhere):
        assert predictor.records(since=moment) == [third, second]
        assert predictor.records(until=moment) == [first]
    assert predictor.records(since=edge, until=third["created_at"]) == [second]


@pytest.mark.parametrize(
    ("name", "value"),
    [("condition", "fine"), ("action", "drop"), ("revision", "one"), ("since", "yesterday")],
)
def test_a_filter_that_could_match_nothing_is_refused(api, name, value):
    problem(api.client.get("/v1/predictions", params={name: value}), 422, mentions=[name])


def test_an_unknown_prediction_is_not_found(api):
    real = api.deploy(nine_residuals()).one(1)["id"]
    for unknown in ("pred_missing", real[:-1] + "1", real + "0", real[:-1]):
        problem(api.client.get(f"/v1/predictions/{unknown}"), 404)
        problem(api.client.get(f"/v1/predictions/{unknown}/replay"), 404)


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
def test_a_record_cannot_be_changed_or_deleted(api, method):
    problem(api.send(method, f"/v1/predictions/{api.deploy(nine_residuals()).one(1)['id']}", {}), 405)


@pytest.mark.parametrize("moment", ["2099", "1700000000", "yesterday", "2020-01-01T00:00:00 00:00"])
def test_a_time_is_never_guessed(api, moment):
    problem(api.client.get("/v1/predictions", params={"since": moment}), 422, mentions=["since", "%2B"])
