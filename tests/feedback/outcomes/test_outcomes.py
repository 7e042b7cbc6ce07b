"""True labels, however and whenever they arrive."""

import pytest

from tests.support.api import ids, outcomes_of
from tests.support.data import classification, nine_pets, nine_residuals
from tests.support.files import WRITERS, saved, send_form
from tests.support.load import at_once
from tests.support.replies import ok, problem

CAT = [1, 0, 0]


def outcome(predictor, prediction):
    found = predictor.api.record(prediction).get("outcome")
    return found and (found["label"], found["covered"])


def history(predictor, prediction):
    found = predictor.api.record(prediction)["outcome"]
    return [entry["label"] for entry in (found, *found["superseded"])]


def test_outcomes_count_once_when_late_twice_or_out_of_order(api):
    predictor = api.deploy(nine_pets())
    made = predictor.predict(*[CAT] * 5) + [predictor.one(CAT) for _ in range(3)]
    api.deploy(nine_pets(model_version=predictor.model, alpha=0.5), predictor.name)
    half, labels = [made[i] for i in (7, 0, 5, 3)], ["dog", "cat", "cat", "cat"]
    assert predictor.label(half * 2, labels * 2) == 4
    assert predictor.label(half[::-1], labels[::-1]) == 0
    report = predictor.report()
    assert (report["predictions"], report["labelled"], report["coverage"]["estimate"]) == (8, 4, 0.75)
    assert [outcome(predictor, made[i]) for i in (0, 1, 7)] == [("cat", True), None, ("dog", False)]
    assert history(predictor, made[7]) == ["dog"]


def test_a_correction_supersedes_and_both_are_kept(api):
    predictor = api.deploy(nine_pets())
    prediction = predictor.one(CAT)
    for labels in (["cat"], ["cat", "dog"], ["fox", "fox", "cat"]):
        assert predictor.label([prediction] * len(labels), labels) == 1
        covered, report = labels[-1] == "cat", predictor.report()
        assert (report["labelled"], report["coverage"]["estimate"]) == (1, covered)
        assert ids(predictor.records(covered=covered)) == [prediction["id"]]
        assert predictor.records(covered=not covered) == []
    assert history(predictor, prediction) == ["cat", "fox", "dog", "cat"]


def test_the_ends_of_an_interval_are_covered(api):
    predictor = api.deploy(nine_residuals())
    made = predictor.predict(*[100] * 4)
    predictor.label(made, [91.99, 92, 108.0, 108.01])
    assert [outcome(predictor, p)[1] for p in made] == [False, True, True, False]
    assert predictor.label(made[1:3], [92.0, 108]) == 0


def test_an_item_that_was_predicted_twice_needs_a_window_or_all_matches(api):
    predictor = api.deploy(nine_residuals())
    api.deploy(nine_residuals()).one({"id": "once", "prediction": 0})
    first, second, once = (predictor.one({"id": name, "prediction": 0}) for name in ("7", "7", "once"))
    between = api.record(second)["created_at"]
    assert ok(predictor.try_outcomes([{"item_id": "once", "label": 1}])) == {"recorded": 1}
    response = predictor.try_outcomes([{"item_id": "7", "label": 1}])
    problem(response, 422, code="ambiguous_item", loc=["outcomes", 0, "item_id"])
    ok(predictor.try_outcomes([{"item_id": "7", "label": 2}], until=between))
    ok(predictor.try_outcomes([{"item_id": 7, "label": 3}], since=between))
    assert [outcome(predictor, p)[0] for p in (first, second, once)] == [2, 3, 1]
    assert ok(predictor.try_outcomes([{"item_id": "7", "label": 4}], all_matches=True)) == {"recorded": 2}
    problem(predictor.try_outcomes([{"item_id": "once", "label": 1}], until=between), 422, mentions=["once"])


def test_an_unknown_id_is_named_or_skipped(api):
    predictor = api.deploy(nine_residuals())
    good, foreign = outcomes_of([predictor.one(0), api.deploy(nine_residuals()).one(0)], [1, 1])
    past_the_end = good | {"prediction_id": good["prediction_id"][:-1] + "1"}
    unknown = [foreign, past_the_end, good | {"prediction_id": "pred_x"}, {"item_id": "nobody", "label": 1}]
    for bad in unknown:
        field = next(iter(bad))
        problem(predictor.try_outcomes([good, bad]), 422, mentions=[bad[field]], loc=["outcomes", 1, field])
    assert ok(predictor.try_outcomes(unknown, on_unknown="skip")) == {"recorded": 0, "skipped": 4}
    assert ok(predictor.try_outcomes([*unknown, good], on_unknown="skip")) == {"recorded": 1, "skipped": 4}
    problem(api.send("POST", "/v1/predictors/nobody/outcomes", {"outcomes": [good]}), 404)


def test_one_bad_outcome_stores_nothing(server):
    predictor = server.api.deploy(nine_pets())
    made = [predictor.one(CAT) for _ in range(3)][::-1]
    before = server.database.counts()
    response = predictor.try_outcomes(outcomes_of(made, ["wolf", "cat", "cat"]))
    problem(response, 422, mentions=["wolf"], loc=["outcomes", 0, "label"])
    for label in (None, 1.5, ["cat"], {}):
        response = predictor.try_outcomes(outcomes_of(made, ["cat", "cat", label]))
        problem(response, 422, loc=["outcomes", 2, "label"])
    problem(predictor.try_outcomes([{"label": "cat"}]), 422, loc=["outcomes", 0])
    content = saved("a.csv", outcomes_of(made, ["cat", "cat", "wolf"]))
    response = send_form(server.api, f"{predictor.path}/outcomes", "a.csv", content, {})
    problem(response, 422, mentions=["wolf", "line 4"])
    assert server.database.counts() == before


@pytest.mark.parametrize(
    ("body", "output", "labels"), [(nine_pets, CAT, ["cat", "dog"]), (nine_residuals, 0, [1.5, 90])]
)
def test_outcomes_in_every_file_format(api, body, output, labels):
    predictor = api.deploy(body())
    for name in WRITERS:
        made = predictor.predict(output, output)
        content = saved(name, outcomes_of(made, labels))
        assert ok(send_form(api, f"{predictor.path}/outcomes", name, content, {})) == {"recorded": 2}, name
        assert [outcome(predictor, p) for p in made] == [(labels[0], True), (labels[1], False)], name


def test_a_raw_file_takes_its_options_from_the_query_and_keeps_ids_as_written(api):
    predictor = api.deploy(nine_residuals())
    made = predictor.predict(*({"id": name, "prediction": 0} for name in ("007", "007", "7")))
    path = f"{predictor.path}/outcomes?all_matches=true&on_unknown=skip"
    response = api.send("POST", path, b"item_id,label\n007,1\n8,2\n", {"Content-Type": "text/csv"})
    assert ok(response) == {"recorded": 2, "skipped": 1}
    columns = {"columns": {"item_id": "order", "label": "y"}}
    ok(send_form(api, f"{predictor.path}/outcomes", "a.csv", b"order,y\n7,20\n", columns))
    assert [outcome(predictor, p) for p in made] == [(1, True), (1, True), (20, False)]


def test_each_label_is_read_by_the_classes_of_its_own_model(api):
    pets = api.deploy(nine_pets())
    birds = api.deploy(nine_pets(["owl", "cat", "hen"]), pets.name)
    made = [pets.one(CAT), birds.one(CAT), birds.one(CAT)]
    problem(pets.try_outcomes(outcomes_of(made, ["owl"] * 3)), 422, loc=["outcomes", 0, "label"])
    assert pets.label(made, ["cat", "cat", "owl"]) == 3
    assert [outcome(pets, p)[1] for p in made] == [True, False, True]
    by_class = {part["name"]: part["labelled"] for part in pets.report()["by_class"]}
    assert by_class == {"cat": 2, "owl": 1, "dog": 0, "fox": 0, "hen": 0}


def test_a_multilabel_outcome_counts_by_its_share_of_labels(api):
    examples = [{"probabilities": [0.9, 0.9, 0], "label": ["cat", "dog"]}] * 9
    predictor = api.deploy(classification(examples, score="multilabel"))
    made = predictor.predict(*[CAT] * 3)
    assert predictor.label(made, [["cat"], ["dog", "cat"], []]) == 3
    assert predictor.label(made[1:2], [["cat", "dog"]]) == 0
    assert [api.record(p)["outcome"]["covered_share"] for p in made] == [1, 0.5, 1]
    assert ids(predictor.records(covered=False)) == [made[1]["id"]]
    assert predictor.report()["coverage"]["estimate"] == pytest.approx(2.5 / 3)
    assert ok(predictor.try_recalibrate(), 201)["n"] == 3


def test_racing_uploads_count_once_and_one_of_them_holds_whole(api):
    predictor = api.deploy(nine_residuals())
    made = [p for _ in range(5) for p in predictor.predict(0, 0)]
    assert sorted(at_once(lambda _: predictor.label(made, [0] * 10), range(6))) == [0] * 5 + [10]
    assert at_once(lambda label: predictor.label(made, [label] * 10), [1, 20, 2, 30]) == [10] * 4
    (labels,) = {tuple(history(predictor, p)) for p in made}
    assert sorted(labels) == [0, 1, 2, 20, 30]
    assert predictor.report()["coverage"]["estimate"] == (labels[0] < 8)


def test_outcomes_and_predictions_that_share_an_id_are_counted_before_they_are_paired(serve):
    server = serve(cold=True)
    predictor = server.api.deploy(nine_residuals())
    predictor.predict(*[{"id": "same", "prediction": 0}] * 4000)
    before = server.peak_memory()
    outcomes = [{"item_id": "same", "label": label} for label in range(4000)]
    problem(predictor.try_outcomes(outcomes, all_matches=True), 413, mentions=["COVERSET_MAX_OUTCOMES"])
    problem(predictor.try_outcomes(outcomes), 422, code="ambiguous_item", mentions=["4000 predictions"])
    assert ok(predictor.try_outcomes(outcomes[:250], all_matches=True)) == {"recorded": 4000}
    assert predictor.report()["coverage"]["estimate"] == 0
    assert server.peak_memory() - before < 200 << 20


def test_labels_that_fill_several_records_keep_their_order(api):
    predictor = api.deploy(nine_residuals())
    made = predictor.predict(*({"id": f"i{i % 3}", "prediction": 0} for i in range(4001)))
    outcomes = [{"item_id": f"i{i}", "label": label + i} for label in (20, 30, 1) for i in (2, 0, 1)]
    assert ok(predictor.try_outcomes(outcomes, all_matches=True)) == {"recorded": 4001}
    for position in (0, 3332, 3333, 3334, 4000):  # The second record begins inside the history of 3333.
        assert history(predictor, made[position]) == [label + position % 3 for label in (1, 30, 20)]
    assert predictor.report()["coverage"]["estimate"] == 1
