"""A refusal names the place and the likely cause, and a mistake that the data gives away gets a warning."""

import json
import re

import numpy as np
import pytest

from tests.support.api import warning_codes
from tests.support.data import classification, nine_residuals, regression, with_column
from tests.support.files import npz, predict_form, upload
from tests.support.replies import ok, problem
from tests.support.tables import FIRST, LABELS, PAIRS, SECOND, WORDS, binary, csv, pq


def detail(api, body, file, **fields):
    return problem(upload(api, body, *file, **fields), 422)["detail"]


def test_a_bad_probability_is_named_with_its_line_and_column(api):
    columns = {"label": WORDS, "p_no": FIRST, "p_yes": [*SECOND[:-1], -0.2]}
    body = binary(("no", "yes"))
    assert detail(api, body, csv(columns)).startswith("Line 10, column 'p_yes': -0.2 is not a probability.")
    assert detail(api, body, pq(columns)).startswith("Row 9, column 'p_yes': -0.2 is not a probability.")
    assert (
        detail(api, body, csv(columns | {"p_yes": [None, *SECOND[1:]]})) == "Line 2, column 'p_yes' is empty."
    )


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"probabilities": 100 * np.array(SECOND)}, "percentages"),
        ({"p_0": 100 * np.array(FIRST)}, "percentages"),
        ({"p_0": 100 * np.array(FIRST), "p_1": 100 * np.array(SECOND)}, "percentages"),
        ({"probabilities": np.log(SECOND) - np.log(FIRST)}, "logits"),
        ({"p_0": np.log(FIRST), "p_1": np.log(SECOND)}, "logits"),
        ({"p_0": 1.01, "p_1": 0}, "rounding"),
    ],
)
def test_percentages_rounding_and_logits_are_told_apart(api, columns, cause):
    found = detail(api, binary(), csv({"label": LABELS} | columns))
    assert [word for word in ("percentages", "logits", "rounding") if word in found] == [cause]


def test_rounding_is_told_from_missing_classes(api):
    rounded = {"label": [0], "p_0": 0.6} | {f"p_{i}": 0.0 for i in range(1, 100)}
    assert "Rounding" in detail(api, classification([], None), csv(rounded))
    assert "Rounding" not in detail(api, binary(), csv({"label": [0], "p_0": 0.6, "p_1": 0.1}))


def test_the_errors_that_are_not_listed_are_counted(api):
    for columns in ({"label": [0] * 40_000, "probabilities": 7}, {"label": [7] * 40_000, "probabilities": 0}):
        refused = problem(upload(api, binary(), *csv(columns)), 422, mentions=["39,980 more"])
        assert (len(refused["errors"]), refused["more_errors"]) == (20, 39_980)
    body = classification([{"probabilities": [1, 0, 0], "label": "owl"}] * 25)
    assert problem(api.try_calibrate(body), 422)["more_errors"] == 5


@pytest.mark.parametrize(
    ("body", "columns", "missing"),
    [
        (
            regression([], score="cqr"),
            {"q_hi": 10, "q_lo": 10, "actual": range(11, 20)},
            "lower, nor for the upper, nor for the label",
        ),
        (
            nine_residuals(),
            {"name": WORDS, "price": range(11, 20), "forecast": 10},
            "prediction, nor for the label",
        ),
        (
            binary(("no", "yes")),
            {"out_yes": SECOND, "out_no": FIRST, "churn": WORDS},
            "probabilities, nor for the label",
        ),
        (
            classification([], None),
            {"no_pr": FIRST, "yes_pr": SECOND, "truth": WORDS},
            "probabilities, nor for the label",
        ),
        (classification([], None), {"out0": FIRST, "out1": SECOND, "label": LABELS}, "probabilities."),
        (binary(), {"y_true": LABELS, "y_pred": SECOND}, "probabilities."),
        (binary(), {"predict": [0] * 9, "p0": FIRST, "p1": SECOND, "churn": LABELS}, "label."),
        (
            binary(),
            {"label_ids": LABELS, "predictions": np.log(PAIRS).tolist()},
            "probabilities, nor for the label",
        ),
        (
            binary(),
            {"output": PAIRS, "predicted": [0] * 9, "class": LABELS},
            "probabilities, nor for the label",
        ),
    ],
)
def test_all_missing_columns_are_named_with_a_mapping_that_works(api, body, columns, missing):
    found = detail(api, body, csv(columns))
    assert f"no column for the {missing}" in found
    mapping = json.loads(re.search(r"send the field columns=(\{.*?\})\.", found)[1])
    assert ok(upload(api, body, *csv(columns), columns=mapping), 201)["threshold"] in (pytest.approx(0.5), 8)


def test_columns_that_suit_another_score_are_pointed_out(api):
    ends, pets = csv({"lower": [0], "upper": 1, "label": 1}), csv({"p_a": [1], "p_b": 0, "label": "a"})
    assert "suit the score cqr, not absolute_residual" in detail(api, nine_residuals(), ends)
    assert "suit the score lac, not absolute_residual" in detail(api, nine_residuals(), pets)


def test_a_model_that_is_worse_than_chance_gets_a_warning(api):
    assert "worse_than_chance" not in warning_codes(api.calibrate(binary()))
    assert "worse_than_chance" in warning_codes(api.calibrate(binary() | {"classes": [1, 0]}))
    from_one = npz(probabilities=np.eye(3)[[0, 1] * 10], label=[1, 2] * 10)
    assert "worse_than_chance" in warning_codes(
        ok(upload(api, classification([], None), "a.npz", from_one), 201)
    )


@pytest.mark.parametrize(("other", "warns"), [(LABELS, True), (range(9), False), ([*LABELS[:-1], 1], False)])
def test_labels_that_are_the_predictions_get_a_warning_if_another_column_may_be_the_truth(api, other, warns):
    columns = {"label": [*LABELS[:-1], 1], "probabilities": SECOND, "actual": other}
    warnings = {w["code"]: w["message"] for w in ok(upload(api, binary(), *csv(columns)), 201)["warnings"]}
    assert ("'actual'" in warnings.get("label_is_top_class", "")) == warns


def test_a_lone_column_of_confidences_gets_a_warning(api):
    confidences = np.maximum(FIRST, SECOND)
    for numbers, warns in [(confidences, True), (1 - confidences, False), (np.array(SECOND), False)]:
        from_file = ok(upload(api, binary(), *csv({"label": LABELS, "probability": numbers})), 201)
        from_json = api.calibrate(with_column(binary(), "probabilities", numbers.tolist()))
        assert ["never_below_half" in warning_codes(each) for each in (from_file, from_json)] == [warns] * 2


def test_ends_that_are_swapped_in_most_rows_are_refused(api):
    def body(crossed):
        rows = [{"lower": 2 * (i < crossed), "upper": 1, "label": i} for i in range(9)]
        return regression(rows, score="cqr")

    problem(api.try_calibrate(body(5)), 422, mentions=["swapped"])
    assert "swapped" in detail(api, body(0), csv(body(9)["examples"]))
    predictor = api.deploy(body(4))
    problem(predict_form(predictor, *csv(body(9)["examples"])), 422, mentions=["swapped"])
    ok(predict_form(predictor, *csv(body(9)["examples"][:1])))
