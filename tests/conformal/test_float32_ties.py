"""Ties among numbers survive a float32 that is binary on one side and text on the other."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from app.conformal.batch import draw_type
from tests.conformal.methods import batch, calibrate, coverage, named
from tests.support.methods import NUMBER_FIELDS, allowed_rules

SPELLINGS = [
    lambda numbers: numbers.astype(np.float32).astype(np.float64),
    lambda numbers: numbers.astype(np.float32).astype(str).astype(np.float64),
]
ABSOLUTE = named("absolute_residual")


def spelt(data, spelling):
    return replace(data, outputs=spelling(data.outputs), labels=spelling(data.labels))


def leaves(score, rng, n, size=1.0, offset=0.0):
    """A tree with four leaves, on labels that take a few values. Some residuals are equal only in decimal."""
    leaf = rng.integers(4, size=n)
    centre = (np.array([0.3, 1.3, 2.7, 4.3])[leaf] + offset) * size
    labels = (np.array([0.1, 1.1, 3.1, 4.1])[leaf] + rng.integers(-1, 2, n) + offset) * size
    fields = {
        "prediction": centre,
        "scale": np.array([0.7, 0.7, 1.1, 0.9])[leaf] * size,
        "lower": centre - 1.6 * size,
        "upper": centre + 1.6 * size,
    }
    data = batch(np.column_stack([fields[name] for name in NUMBER_FIELDS[score]]), labels)
    data.groups, data.units = rng.choice(["a", "b"], n).tolist(), [str(row // 2) for row in range(n)]
    data.weights = rng.uniform(0.5, 2, n)
    data.draws = np.empty(n, draw_type(("tie", "sampled")))
    data.draws["tie"], data.draws["sampled"] = rng.random(n), np.arange(n) % 2 == 0
    return data


def tolerance_of(predictions, labels, alpha=0.5, score=ABSOLUTE):
    return calibrate(score, batch(predictions, np.array(labels, float)), alpha).cutoffs[0].tolerance


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1e-12, 0), (1e12, 0), (1, 500)])
@pytest.mark.parametrize("name", NUMBER_FIELDS)
@pytest.mark.slow
def test_another_spelling_never_loses_an_example_that_the_threshold_covers(name, size, offset):
    score, data = named(name), leaves(name, np.random.default_rng(0), 400, size, offset)
    for ours, theirs in permutations([spelt(data, spelling) for spelling in SPELLINGS]):
        for rule in allowed_rules(name):
            if "tie_rule" in rule and name == "relative_residual" and offset:
                continue  # Distinct residuals then lie within the tolerance of each other.
            for alpha in (0.15, 0.6):
                method = calibrate(score, ours, alpha, **rule)
                same, other = (score.covered(method.answer(d).regions, d.labels) for d in (ours, theirs))
                if "tie_rule" in rule:
                    np.testing.assert_array_equal(other, same, str((rule, alpha)))
                else:
                    assert other[score.of_labels(ours)[0] <= method.answer(ours).threshold].all(), rule


@pytest.mark.parametrize("name", NUMBER_FIELDS)
def test_randomized_ties_cover_exactly_k_of_the_examples_in_another_spelling(name):
    data = leaves(name, np.random.default_rng(1), 199)
    for ours, theirs in permutations([spelt(data, spelling) for spelling in SPELLINGS]):
        for percent in range(5, 100, 5):
            method = calibrate(named(name), ours, percent / 100, tie_rule="randomized")
            assert round(199 * coverage(method, theirs)) == 200 - 2 * percent


@pytest.mark.parametrize("rule", [{}, {"tie_rule": "randomized"}, {"weighted": True}, {"per_unit": "max"}])
@pytest.mark.parametrize("name", NUMBER_FIELDS)
@pytest.mark.slow
def test_intervals_grow_as_alpha_falls_among_near_ties(name, rule):
    for spelling in SPELLINGS:
        data = spelt(leaves(name, np.random.default_rng(2), 80), spelling)
        methods = [calibrate(named(name), data, a / 50, **rule) for a in range(49, 0, -1)]
        ends = np.array([method.answer(data).regions[:, :2] for method in methods]) * [-1, 1]
        assert (ends[1:] >= ends[:-1]).all()


@pytest.mark.parametrize(
    ("prediction", "label"), [(0.75, 3), (0, 0), (-2.5, 12_345_678), (10_000.125, 0), (1.7e9, 1.7e9 + 7)]
)
def test_short_binary_fractions_get_no_tolerance(prediction, label):
    assert tolerance_of([prediction] * 3 + [0.3], [label] * 3 + [1e10]) == 0


def test_a_threshold_that_is_not_shared_gets_no_tolerance():
    assert tolerance_of([2.3, 2.3, 2.2, 2.1, 2.1], [3] * 5) == 0


@pytest.mark.parametrize("prediction", [2.3, 10 / 3, 2.29999995, float(np.float32(20_000.123)), 123_456_790])
def test_the_tolerance_follows_the_size_of_the_inputs(prediction):
    assert tolerance_of([prediction] * 3, [3] * 3) == pytest.approx(2.5e-7 * prediction)


@pytest.mark.parametrize("step", [1, 0.1, 60, 3600])
def test_timestamps_that_were_never_float32_get_no_tolerance(step):
    times = 1.7e9 + step * np.arange(50)
    assert tolerance_of(times, times + 30) == 0


def test_exact_hits_with_a_tiny_scale_do_not_widen_other_thresholds():
    outputs, labels = [[2.3, 1e-12]] * 2 + [[2.3, 1]] * 7, [2.3] * 2 + [3] * 7
    assert tolerance_of(outputs, labels, score=named("normalized_residual")) < 1e-5


def test_a_tolerance_that_overflows_is_dropped():
    assert tolerance_of([[2.3, 1e-320]] * 3, [2.3] * 3, score=named("normalized_residual")) == 0


def test_version_1_has_no_tolerance():
    assert tolerance_of([2.3] * 3, [3] * 3, score=named("absolute_residual", version=1)) == 0
