"""Rows that each bring their own candidates."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.accepted import BOUND, nine_queries, retrieval
from tests.support.api import warning_codes
from tests.support.data import with_column, with_example
from tests.support.files import assert_as_json, json_lines, parquet, predict_form, refused_at, upload
from tests.support.projects import erase
from tests.support.replies import ok, problem
from tests.support.traces import traces_of
from tests.support.trail import archive, command, verify

one_database = pytest.mark.one_database
ITEM = {"candidates": {"c": 1.5, "b": 2, "a": 7}}


def listed(candidates):
    return [{"label": label, "score": float(score)} for label, score in candidates.items()]


def test_the_set_lists_the_candidates_kept_best_first(api):
    predictor = api.deploy(nine_queries())
    assert (predictor.calibration["threshold"], predictor.calibration["task"]) == (-2, "candidates")
    items = [ITEM, {"candidates": listed({"x": -3, 7: 9})}, {"candidates": []}, {"candidates": {}}]
    made = predictor.predict(*items)
    assert [(p["set"], p["condition"]) for p in made] == [
        (["a", "b"], "ok"),
        ([7], "ok"),
        ([], "empty"),
        ([], "empty"),
    ]
    assert api.record(made[0])["input"]["candidates"] == listed({"a": 7, "b": 2, "c": 1.5})
    assert all(api.get(f"/v1/predictions/{p['id']}/replay")["matches"] for p in made)
    examples = api.all(f"/v1/calibrations/{predictor.calibration['id']}/examples")
    assert [(e["label"], e["score"]) for e in examples] == [(f"right-{i}", -i) for i in range(1, 10)]


@one_database
def test_an_example_scores_its_best_right_candidate(api):
    offered = {"a": 3, "b": 2, "7": 1}
    made = api.calibrate(retrieval([(offered, label) for label in (["7", "b"], 7, "z", [])] + [([], "a")]))
    scores = [example["score"] for example in api.all(f"/v1/calibrations/{made['id']}/examples")]
    assert scores == [-2, -1, "Infinity", "Infinity", "Infinity"]


@one_database
@pytest.mark.parametrize(
    ("absent", "threshold", "warns"), [(1, -1, False), (9, -1, True), (15, "Infinity", True)]
)
def test_too_few_right_candidates_give_a_warning_and_then_oversized_answers(api, absent, threshold, warns):
    predictor = api.deploy(
        retrieval([({"a": 1}, "a")] * (99 - absent) + [({"a": 1}, "z")] * absent, alpha=0.1)
    )
    made = predictor.calibration
    assert (made["threshold"], "too_few_right_candidates" in warning_codes(made)) == (threshold, warns)
    assert not warns or f"within reach is {99 - absent}%" in made["warnings"][0]["message"]
    assert "infinite threshold" in made["guarantee"]["statement"]
    conditions = [p["condition"] for p in predictor.predict(ITEM, {"candidates": []})]
    assert conditions == (["ok", "empty"] if threshold == -1 else ["oversized", "oversized"])


@one_database
def test_a_float32_spelling_of_the_threshold_is_kept(api):
    predictor = api.deploy(retrieval([({"a": 1234.567}, "a")] * 9))
    assert predictor.one({"candidates": {"a": float(np.float32(1234.567)), "b": 1234.56}})["set"] == ["a"]


def test_the_report_tells_never_offered_from_dropped_and_recalibration_keeps_both(api):
    predictor = api.deploy(nine_queries())
    made, labels = predictor.predict(*[ITEM] * 10), ["a"] * 6 + [["z", "b"], "c", "z", []]
    assert [predictor.label(made, labels), predictor.label(made, labels)] == [10, 0]
    report = predictor.report()
    assert (report["coverage"]["estimate"], report["misses"]) == (0.7, {"never_offered": 2, "dropped": 1})
    outcomes = [api.record(each)["outcome"] for each in made[6:9]]
    assert [(o["label"], o["covered"], o["offered"]) for o in outcomes] == [
        (["z", "b"], True, True),
        ("c", False, True),
        ("z", False, False),
    ]
    predictor.label(made[9:], ["a"])
    new = ok(predictor.try_recalibrate(), 201)
    assert (new["n"], new["threshold"]) == (10, -1.5)


@one_database
def test_a_model_answers_or_says_that_it_does_not_know(api):
    rows = [({"a": -i / 100, "b": -9}, "a" if i <= 160 else "z") for i in range(1, 201)]
    predictor = api.deploy(retrieval(rows, **BOUND))
    assert predictor.calibration["accepted"]["count"] == 160
    offers = [{"x": -1.6, "y": -1.5}, {"x": -1.61}, {"x": -1, "y": -1}, {}]
    assert [p["set"] for p in predictor.predict(*({"candidates": o} for o in offers))] == [["y"], [], [], []]


@one_database
def test_each_group_has_its_threshold(api):
    body = retrieval([({"a": 1}, "a")] * 30 + [({"a": 5}, "a")] * 30, condition_on="group", confidence=0.9)
    predictor = api.deploy(with_column(body, "group", ["low"] * 30 + ["high"] * 30))
    made = predictor.predict(*(ITEM | {"group": group} for group in ("low", "high", "new")))
    assert [(len(p["set"]), p["condition"]) for p in made] == [(3, "ok"), (1, "ok"), (3, "oversized")]


@one_database
@pytest.mark.parametrize(
    "fields",
    [
        {"candidates": "a"},
        {"candidates": None},
        {"candidates": ["a"]},
        {"candidates": {"a": "high"}},
        {"candidates": {"a": float("nan")}},
        {"candidates": [{"label": "a"}]},
        {"candidates": listed({7: 1, "7": 2})},
        {"candidates": {str(i): i for i in range(1001)}},
        {"label": None},
        {"label": 1.5},
        {"label": [["a"]]},
    ],
    ids=lambda fields: str(fields)[:40],
)
def test_a_bad_row_is_refused_by_its_place(api, fields):
    refused = problem(api.try_calibrate(with_example(nine_queries(), 3, **fields)), 422)
    assert refused["errors"][0]["loc"][:3] == ["examples", 3, *fields]


@one_database
@pytest.mark.parametrize(
    "fields", [{"condition_on": "class"}, {"classes": ["a", "b"]}, {"weighted": True}], ids=str
)
def test_options_without_a_proof_are_refused(api, fields):
    problem(api.try_calibrate(nine_queries(**fields)), 422, mentions=[*fields])


FILES = {
    "objects.jsonl": json_lines,
    "lists.jsonl": lambda rows: json_lines([r | {"candidates": listed(r["candidates"])} for r in rows]),
    "lists.parquet": lambda rows: parquet(
        pa.Table.from_pylist([r | {"candidates": listed(r["candidates"])} for r in rows]).to_pydict()
    ),
    "pandas.parquet": lambda rows: pd.DataFrame(rows).to_parquet(),
    "maps.parquet": lambda rows: parquet(
        pa.Table.from_pylist(rows).to_pydict()
        | {"candidates": pa.array([r["candidates"] for r in rows], pa.map_(pa.string(), pa.float64()))}
    ),
}


@one_database
@pytest.mark.parametrize("name", FILES)
def test_files_give_what_json_gives(api, name):
    body = nine_queries()
    body["examples"].append({"candidates": {}, "label": "absent"})
    assert_as_json(api, body, name, FILES[name](body["examples"]))
    made = ok(predict_form(api.deploy(nine_queries()), name, FILES[name]([ITEM, {"candidates": {"d": 0.5}}])))
    assert [prediction["set"] for prediction in made["predictions"]] == [["a", "b"], []]


@one_database
def test_a_cell_that_looks_like_a_list_means_the_candidate_that_is_spelt_so(api):
    predictor = api.deploy(nine_queries())
    made = predictor.predict({"candidates": {"[1, 2]": 5}}, {"candidates": {"2": 5}})
    content = "prediction_id,label\n" + "".join(f'{each["id"]},"[1, 2]"\n' for each in made)
    ok(api.send("POST", f"{predictor.path}/outcomes", content, {"Content-Type": "text/csv"}))
    outcomes = [api.record(each)["outcome"] for each in made]
    assert [(o["label"], o["covered"]) for o in outcomes] == [("[1, 2]", True), ([1, 2], True)]


def test_erased_candidates_can_be_taken_off_the_queue_uncounted(own, database):
    predictor = own.deploy(nine_queries(), policy={"spot_check": 1})
    made = predictor.one(ITEM | {"unit": "person"})
    erase(own, unit="person")
    problem(own.try_review(made, "a"), 422, mentions=["erased"])
    ok(own.try_review(made, []), 201)
    assert (own.all("/v1/reviews", status="open"), predictor.report()["spot_checks"]["count"]) == ([], 0)
    assert verify(database).erasures == 1


@one_database
@pytest.mark.parametrize("score", [None, float("nan"), float("inf")])
def test_a_files_candidate_without_a_finite_score_is_refused(api, score):
    body = with_example(nine_queries(), 3, candidates={"a": score, "b": 1})
    refused_at(upload(api, body, "a.jsonl", json_lines(body["examples"])), 4, "candidates")


@one_database
def test_json_lines_may_mix_the_forms(api):
    body = retrieval([({"a": 1}, "a"), (listed({7: 2}), 7), ({"b": 3}, ["b", "c"]), ([], [])])
    assert_as_json(api, body, "mixed.jsonl", json_lines(body["examples"]))


@one_database
@pytest.mark.parametrize(("form", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_reviews_and_exports_name_the_candidates(api, form, read):
    predictor = api.deploy(nine_queries(), policy={"max_size": 1, "on_oversized": "review"})
    made = predictor.one(ITEM)
    assert api.all("/v1/reviews", predictor=predictor.name)[0]["set"] == ["a", "b"]
    assert ok(api.try_review(made, "unoffered"), 201)["label"] == "unoffered"
    exported = api.client.get("/v1/predictions/export", params={"predictor": predictor.name, "format": form})
    row = read(io.BytesIO(exported.content)).iloc[0].to_json()
    assert "unoffered" in row
    assert "1.5" in row


@pytest.mark.parametrize("archived", [False, True])
def test_erasure_covers_the_text_of_candidates_and_answers(own, database, tmp_path, archived):
    body = with_example(
        nine_queries(), 0, unit="person", candidates={"secret-1": 1}, label=["secret-1", "secret-2"]
    )
    predictor = own.deploy(body, policy={"spot_check": 1})
    theirs, other = predictor.predict({"unit": "person", "candidates": {"secret-3": 5, "secret-4": 1}}, ITEM)
    for first, second in (("secret-5", "a"), ("secret-3", "b")):
        predictor.label([theirs, other], [first, second])
    ok(own.try_review(theirs, "secret-6"), 201)
    ok(predictor.try_recalibrate(), 201)
    before = predictor.report()
    if archived:
        archive(database, tmp_path)
        assert command(database, "erase", "--unit", "person", "--archives", tmp_path).returncode == 0
        assert "secret-" not in str([pq.read_table(path).to_pylist() for path in tmp_path.glob("*.parquet")])
    else:
        erase(own, unit="person")
    assert traces_of(database, "secret-") == []
    if not archived:
        assert (own.record(theirs)["set"], own.record(other)["outcome"]["label"]) == ([None], "b")
        assert own.get(f"/v1/predictions/{theirs['id']}/replay")["matches"]
        assert predictor.report() == before
        problem(predictor.try_outcomes([{"prediction_id": theirs["id"], "label": "secret-7"}]), 422)
        ok(predictor.try_recalibrate(), 200, 201)
        archive(database, tmp_path)
    assert verify(database, replay=True, folder=tmp_path).erasures == 1
