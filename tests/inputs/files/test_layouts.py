"""Tables as other tools write them. Each must give the very calibration that the plain JSON gives."""

import numpy as np
import pyarrow as pa
import pytest

from tests.support.data import classification, nine_residuals, regression
from tests.support.files import assert_as_json, npz, predict_form, send_form, upload
from tests.support.replies import ok, problem
from tests.support.tables import FIRST, LABELS, PAIRS, SECOND, WORDS, binary, csv, jsonl, pq


def best_first(pair, classes=("no", "yes")):
    return sorted(zip(classes, pair, strict=True), key=lambda entry: -entry[1])


def entries(name, number):
    return [[{name: c, number: p} for c, p in best_first(pair)] for pair in PAIRS]


def vectors(*sparse_rows):
    kind = pa.struct(
        {
            "type": pa.int8(),
            "size": pa.int32(),
            "indices": pa.list_(pa.int32()),
            "values": pa.list_(pa.float64()),
        }
    )
    sparse = [{"type": 0, "size": 2, "indices": [1, 0], "values": pair[::-1]} for pair in PAIRS]
    return pa.array(
        [sparse[i] if i in sparse_rows else {"type": 1, "values": p} for i, p in enumerate(PAIRS)], kind
    )


ROW_CLASSES = [[c for c, _ in best_first(pair)] for pair in PAIRS]
ROW_NUMBERS = [[p for _, p in best_first(pair)] for pair in PAIRS]
ROW_POSITIONS = [[c for c, _ in best_first(pair, (0, 1))] for pair in PAIRS]
ZERO_SHOT = [
    {"sequence": "x", "labels": c, "scores": p} for c, p in zip(ROW_CLASSES, ROW_NUMBERS, strict=True)
]
NUMBERED = {
    "h2o": {"predict": LABELS, "p0": FIRST, "p1": SECOND, "label": LABELS},
    "singular": {"probability": PAIRS, "label": LABELS},
    "scikit-learn": {"y_true": LABELS, "y_pred": LABELS, "y_prob": SECOND},
    "y_proba": {"Y_TRUE": LABELS, "y_proba_0": FIRST, "y_proba_1": SECOND},
    "floats": {"label": [float(y) for y in LABELS], "p_0.0": FIRST, "p_1.0": SECOND},
    "only the first": {"label": LABELS, "p_0": FIRST},
    "only the second": {"label": LABELS, "prob_1": SECOND},
    "lists of one": {"label": LABELS, "probabilities": [[p] for p in SECOND]},
    "a batch of one": {"label": LABELS, "probabilities": [[pair] for pair in PAIRS]},
    "columns of 0 and 1": {
        "label": LABELS,
        "probabilities": SECOND,
        "a": [0] * 9,
        "b": [1] * 9,
        "c": [0] * 9,
    },
}
NAMED = {
    "tidymodels": {
        ".pred_class": WORDS,
        ".pred_no": FIRST,
        ".pred_yes": SECOND,
        ".row": range(9),
        "label": WORDS,
    },
    "bigquery": {"label": WORDS, "probs": entries("label", "prob")},
    "pipeline": {"label": WORDS, "probabilities": [[row] for row in entries("label", "score")]},
    "zero-shot cells": {"label": WORDS, "probabilities": ZERO_SHOT},
    "zero-shot columns": {"label": WORDS, "labels": ROW_CLASSES, "probabilities": ROW_NUMBERS},
    "upper case": {"LABEL": WORDS, "P_NO": FIRST, "P_YES": SECOND},
}


@pytest.mark.parametrize("save", [csv, jsonl, pq])
@pytest.mark.parametrize("layout", [*NUMBERED, *NAMED])
def test_a_layout_reads_the_same_in_every_format(api, layout, save):
    columns = NUMBERED.get(layout) or {name: list(column) for name, column in NAMED[layout].items()}
    body = binary() if layout in NUMBERED else binary(("no", "yes"))
    assert assert_as_json(api, body, *save(columns))["threshold"] == 0.5
    predictor = api.deploy(body)
    answers = ok(predict_form(predictor, *save(columns)))["predictions"]
    assert [answer["set"] for answer in answers] == [p["set"] for p in predictor.predict(*PAIRS)]
    if layout in NAMED:
        undeclared = ok(upload(api, classification([], None), *save(columns)), 201)
        assert (undeclared["classes"], undeclared["threshold"]) == (["no", "yes"], 0.5)


@pytest.mark.parametrize("sparse_rows", [(), (0, 3)])
def test_sparks_vectors(api, sparse_rows):
    columns = {"label": [float(y) for y in LABELS], "probability": vectors(*sparse_rows), "prediction": FIRST}
    assert_as_json(api, binary(), *pq(columns))


def test_top_k_arrays_are_put_back_in_order(api):
    for classes, label in [((0, 1), LABELS), (("no", "yes"), WORDS)]:
        assert_as_json(
            api, binary(classes), "a.npz", npz(probabilities=ROW_NUMBERS, indices=ROW_POSITIONS, label=label)
        )


def test_a_row_that_lists_other_classes_is_refused(api):
    columns = {"label": WORDS, "labels": [*ROW_CLASSES[:-1], ["no", "maybe"]], "probabilities": ROW_NUMBERS}
    problem(upload(api, binary(("no", "yes")), *jsonl(columns)), 422, mentions=["line 9", "'maybe'"])


@pytest.mark.parametrize("save", [csv, jsonl, pq])
def test_a_list_of_one_is_a_number(api, save):
    body = nine_residuals()
    assert_as_json(
        api, body, *save({"y_pred": [[10.0]] * 9, "y_true": [[e["label"]] for e in body["examples"]]})
    )


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("title", ["", "Prediction\n", "Report of 2027,,,\n\n"])
def test_a_row_is_never_taken_for_the_header(api, index, title):
    predictor = api.deploy(binary())
    columns = {"probabilities": [1, 0.9, 0], "day": [0, 1, 0], "night": [1, 0, 1]}
    name, content = csv(columns, index=index)
    answers = ok(predict_form(predictor, name, title.encode() + content))["predictions"]
    assert [answer["set"] for answer in answers] == [[1], [1], [0]]
    for unknown in (b"a,b\n0,1\n0.5,0.5\n", b",a\n0,1\n1,0\n", b"a,b,c\n0.9,0,1\n0.1,1,0\n"):
        problem(
            predict_form(predictor, name, unknown),
            422,
            mentions=["line 1", "no column for the probabilities"],
        )
    assert len(ok(predict_form(predictor, name, b"Report\n0,1\n0,1\n0.5,0.5\n"))["predictions"]) == 2


def test_a_row_of_words_that_name_fields_is_not_the_header_either(api):
    answers = ok(
        predict_form(api.deploy(nine_residuals()), "a.csv", b"prediction,a,b\n10,lower,upper\n11,x,y\n")
    )
    assert len(answers["predictions"]) == 2


def test_the_reply_says_which_columns_were_inferred_also_when_nothing_is_stored(api):
    body, file = binary(), csv({"y_true": LABELS, "y_prob": SECOND, "id": range(9)})
    for _ in range(2):
        (notice,) = ok(upload(api, body, *file), 200, 201)["warnings"]
        assert notice["code"] == "inferred_columns"
        assert "'y_prob' as the probabilities, and 'y_true' as the label" in notice["message"]
    predictor = api.deploy(body)
    form = {
        "data": {"model_version": predictor.model},
        "files": {"file": file},
        "headers": {"Idempotency-Key": "k"},
    }
    for _ in range(2):
        assert ok(api.client.post(f"{predictor.path}/predict", **form))["columns"] == {
            "probabilities": "y_prob"
        }
    outcomes = send_form(api, f"{predictor.path}/outcomes", *csv({"item_id": range(9), "y_true": LABELS}), {})
    assert ok(outcomes) == {"recorded": 9, "columns": {"label": "y_true"}}


def test_a_usual_name_wins_and_a_doubt_is_refused(api):
    assert_as_json(
        api, binary(), *csv({"label": LABELS, "y_true": [1] * 9, "probabilities": SECOND, "y_prob": FIRST})
    )
    for doubt in ({"y_proba": FIRST}, {"target": LABELS}):
        refused = upload(api, binary(), *csv({"y_true": LABELS, "y_prob": SECOND} | doubt))
        problem(refused, 422, mentions=[*doubt, "columns="])


def test_null_ignores_a_column(api):
    body = nine_residuals()
    file = csv(
        {"prediction": 10, "label": [e["label"] for e in body["examples"]], "id": "Fold1", "Unit": "kg"}
    )
    problem(upload(api, body, *file), 422, code="duplicate_id", mentions=['columns={"id": null}'])
    problem(upload(api, body, *file, columns={"id": None}), 422, mentions=['columns={"unit": null}'])
    assert assert_as_json(api, body, *file, columns={"id": None, "unit": None})["warnings"] == []
    problem(
        upload(api, regression([]), *file, columns={"label": None}), 422, mentions=["no column for the label"]
    )


@pytest.mark.parametrize("save", [csv, pq])
@pytest.mark.parametrize(
    ("sun", "wind", "columns"),
    [("sun", "wind", {}), ("label_sun", "label_wind", {}), ("a", "b", {"label": ["a", "b"]})],
)
def test_columns_of_0_and_1_are_several_labels(api, save, sun, wind, columns):
    flags = {sun: LABELS, wind: [i % 3 == 0 for i in range(9)]}
    truths = [["sun"] * a + ["wind"] * b for a, b in zip(*flags.values(), strict=True)]
    examples = [{"probabilities": p, "label": truth} for p, truth in zip(PAIRS, truths, strict=True)]
    body = classification(examples, ["sun", "wind"], score="multilabel")
    assert_as_json(api, body, *save({"p_sun": FIRST, "p_wind": SECOND} | flags), columns=columns)
    bad = upload(
        api, body, *save({"p_sun": FIRST, "p_wind": SECOND} | flags | {sun: [2] * 9}), columns=columns
    )
    problem(bad, 422, mentions=[f"column '{sun}'", "neither 0 nor 1"])

    predictor = api.deploy(body)
    made = predictor.predict(*PAIRS)
    file = save({"prediction_id": [p["id"] for p in made]} | flags)
    assert ok(send_form(api, f"{predictor.path}/outcomes", *file, {"columns": columns})) == {"recorded": 9}
    assert [api.record(p)["outcome"]["label"] for p in made] == truths


def test_a_column_that_is_no_class_is_named(api):
    table = {"label": WORDS, "p_no": FIRST, "p_yes": SECOND}
    noise = np.random.default_rng(0).uniform(0, 0.04, 9)
    for extra in (
        {"p_value": 0.01},
        {"p_value": 0.0},
        {"p_drift": 10 * noise},
        {"p_x": noise, "p_y": noise[::-1]},
    ):
        refused = problem(
            upload(api, classification([], None), *csv(table | extra)), 422, mentions=["`classes`"]
        )
        assert refused["errors"][0]["column"] in extra
        assert_as_json(api, binary(("no", "yes")), *csv(table | extra))
    several = csv(table | {"label": [[word] for word in WORDS], "p_value": 0.5})
    problem(upload(api, classification([], None, score="multilabel"), *several), 422, mentions=["p_value"])
    # A rare class that no example has is still a class.
    rare = table | {"p_no": np.array(FIRST) - noise, "p_max": noise}
    assert ok(upload(api, classification([], None), *csv(rare)), 201)["classes"] == ["max", "no", "yes"]


def test_a_column_that_is_named_for_the_other_class_is_read_so_or_refused(api):
    body = binary(("no", "yes"))
    for name in ("p_no", "NO", ".pred_no"):
        assert_as_json(api, body, *csv({"label": WORDS, name: FIRST}), columns={"probabilities": name})
    file = csv({"label": WORDS, "no_score": FIRST, "p_no": FIRST, "p_yes": SECOND})
    problem(
        upload(api, body, *file, columns={"probabilities": "no_score"}), 422, mentions=['{"no": "no_score"}']
    )
    assert_as_json(api, body, *file, columns={"probabilities": {"no": "no_score"}})
    problem(
        upload(api, body, *file, columns={"probabilities": ["p_yes", "p_no"]}),
        422,
        mentions=["p_yes", "order"],
    )
    for name in ("fold0", "model_0_prob"):
        assert_as_json(api, binary(), *csv({"label": LABELS, name: SECOND}), columns={"probabilities": name})


@pytest.mark.parametrize(
    "other", [{"labels": np.eye(2, dtype=int)[LABELS].tolist()}, {"ranked_classes": ROW_POSITIONS}]
)
def test_a_ranking_or_a_one_hot_label_is_not_the_order_of_the_numbers(api, other):
    assert_as_json(api, binary(), *jsonl({"label": LABELS, "probabilities": PAIRS} | other))


def test_an_order_that_is_in_doubt_is_asked_for(api):
    body, table = binary(("no", "yes")), {"label": WORDS, "candidate_labels": [["yes", "no"]] * 9}
    as_classes, as_listed = (jsonl(table | {"probabilities": [p[::way] for p in PAIRS]}) for way in (1, -1))
    problem(upload(api, body, *as_classes), 422, mentions=["candidate_labels", '{"order": null}'])
    assert_as_json(api, body, *as_classes, columns={"order": None})
    assert_as_json(api, body, *as_listed, columns={"order": "candidate_labels"})
    assert_as_json(
        api, body, *jsonl({"label": WORDS, "categories": ROW_CLASSES, "probabilities": ROW_NUMBERS})
    )


def test_columns_of_0_and_1_do_not_outrank_the_outputs(api):
    truth = {"y_true": LABELS, "0": [1 - y for y in LABELS], "1": LABELS}
    assert_as_json(api, binary(), *csv(truth | {"y_prob": SECOND}))
    assert (
        ok(upload(api, binary(), *csv(truth | {"logits": np.log(PAIRS).tolist()})), 201)["threshold"] == 0.5
    )
    assert_as_json(api, binary(), *csv({"label": LABELS, "0": FIRST, "1": SECOND, "probability": 0.9}))


@pytest.mark.parametrize(
    "text",
    [
        "p1,p2\n0.9,0.1\n",
        "logit_0,logit_1,logit_2\n3,0,9\n",
        "predicted,probability\n0,0.9\n1,0.95\n",
    ],
)
def test_items_whose_columns_do_not_fit_the_classes_are_refused(api, text):
    problem(predict_form(api.deploy(binary()), "a.csv", text), 422, mentions=["line 1"])


@pytest.mark.parametrize("save", [csv, jsonl, pq])
def test_boolean_labels_leave_the_headers_classes_alone(api, save):
    file = save({"label": [bool(y) for y in LABELS], "p_False": FIRST, "p_True": SECOND})
    assert ok(upload(api, classification([], None), *file), 201)["classes"] == ["False", "True"]
