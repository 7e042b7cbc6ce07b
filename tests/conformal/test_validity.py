"""The promise itself: by simulation, by counting, and against an independent library."""

import math

import numpy as np
import pytest
from crepes import ConformalClassifier, ConformalRegressor
from crepes.extras import hinge, margin

from app.conformal.scores.classes import Lac
from app.conformal.scores.numbers import AbsoluteResidual
from tests.conformal.methods import calibrate, coverage, draw_classes, draw_numbers, named, simulate

each_score = pytest.mark.parametrize(
    ("score", "draw"), [(Lac(), draw_classes), (AbsoluteResidual(), draw_numbers)], ids=["lac", "absolute"]
)


@each_score
@pytest.mark.parametrize(("n", "alpha", "k"), [(9, 0.7, 3), (19, 0.1, 18), (24, 0.1, 23)])
def test_mean_coverage_is_k_over_n_plus_1(score, draw, n, alpha, k):
    rng = np.random.default_rng(n)
    runs = [coverage(calibrate(score, draw(rng, n), alpha), draw(rng, 50)) for _ in range(600)]
    slack = 4 * np.std(runs) / math.sqrt(len(runs))
    assert slack < 0.5 / (n + 1), "the simulation could not tell k from its neighbours"
    assert np.mean(runs) == pytest.approx(k / (n + 1), abs=slack)


@each_score
@pytest.mark.parametrize("tied", [False, True])
def test_leaving_each_of_n_plus_1_examples_out_covers_k_of_them_or_more_with_ties(score, draw, tied):
    examples = draw(np.random.default_rng(0), 40)
    if tied:
        examples = examples[np.arange(40) % 7]
    covered = sum(
        coverage(calibrate(score, examples[np.delete(np.arange(40), i)], 0.25), examples[i : i + 1])
        for i in range(40)
    )
    assert covered >= 30 if tied else covered == 30


# For these, the floats in which crepes computes its rank do not round across a whole number.
against_crepes = pytest.mark.parametrize(
    ("n", "alpha"), [(n, alpha) for n in (7, 15, 100, 999) for alpha in (0.125, 0.25, 0.5)] + [(500, 0.1)]
)


@against_crepes
@pytest.mark.parametrize("tied", [False, True])
def test_sets_equal_those_of_crepes(n, alpha, tied):
    rng = np.random.default_rng(n)
    examples, items = draw_classes(rng, n), draw_classes(rng, 200)
    if tied:
        examples.outputs, items.outputs = examples.outputs.round(1), items.outputs.round(1)
    reference = ConformalClassifier().fit(1 - examples.outputs[np.arange(n), examples.labels])
    # crepes also keeps a class whose p-value equals alpha. Where one can, a nudge restores the exact rank.
    nudge = 1e-9 if ((n + 1) * alpha).is_integer() else 0
    expected = reference.predict_set(1 - items.outputs, confidence=1 - alpha - nudge, smoothing=False)
    np.testing.assert_array_equal(calibrate(Lac(), examples, alpha).answer(items).regions, expected)


@against_crepes
def test_intervals_equal_those_of_crepes_up_to_outward_rounding(n, alpha):
    rng = np.random.default_rng(n)
    examples, items = draw_numbers(rng, n), draw_numbers(rng, 200)
    reference = ConformalRegressor().fit(examples.labels - examples.outputs[:, 0])
    expected = reference.predict_int(items.outputs[:, 0], confidence=1 - alpha)
    ends = calibrate(AbsoluteResidual(), examples, alpha).answer(items).regions[:, :2]
    outward = (ends - expected) * [-1, 1]
    assert outward.min() >= 0
    assert outward.max() < 1e-12


@pytest.mark.parametrize("name", ["lac", "margin"])
@pytest.mark.parametrize("condition_on", ["group", "class"])
def test_sets_by_stratum_equal_those_of_crepes(name, condition_on):
    rng = np.random.default_rng(0)
    examples, items = simulate(name, rng, 300), simulate(name, rng, 50)
    score = {"lac": hinge, "margin": margin}[name]
    bins = examples.labels if condition_on == "class" else np.array(examples.groups)
    reference = ConformalClassifier().fit(score(examples.outputs)[np.arange(300), examples.labels], bins=bins)
    found = calibrate(named(name), examples, 0.213, condition_on=condition_on).answer(items).regions
    for column in range(found.shape[1]):
        bins = np.full(50, column) if condition_on == "class" else np.array(items.groups)
        expected = reference.predict_set(score(items.outputs), bins=bins, confidence=0.787, smoothing=False)
        np.testing.assert_array_equal(found[:, column], expected[:, column])


@pytest.mark.parametrize("name", ["normalized_residual", "relative_residual"])
def test_scaled_intervals_equal_those_of_crepes(name):
    rng = np.random.default_rng(0)
    examples, items = simulate(name, rng, 100), simulate(name, rng, 50)
    residuals = examples.labels - examples.outputs[:, 0]
    reference = ConformalRegressor().fit(residuals, sigmas=examples.outputs[:, -1])
    expected = reference.predict_int(items.outputs[:, 0], sigmas=items.outputs[:, -1], confidence=0.75)
    found = calibrate(named(name), examples, 0.25).answer(items).regions[:, :2]
    np.testing.assert_allclose(found, expected, atol=1e-12)
