"""What holds for any data."""

import tracemalloc
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.conformal.batch import BLOCK_CELLS
from app.conformal.scores.classes import Lac
from app.conformal.scores.numbers import AbsoluteResidual
from tests.conformal.methods import batch, calibrate, coverage, draw_classes, named, simulate
from tests.support.methods import CLASS_SCORES, CLASSES, SCORES, allowed_rules

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
numbers = st.floats(-1e300, 1e300) | st.integers(-9999, 9999).map(lambda tenths: tenths / 10)


@seeded
@given(prediction=numbers, label=numbers, item=numbers)
def test_an_interval_holds_its_own_example_and_all_of_the_exact_interval(prediction, label, item):
    examples = batch([prediction], [label])
    method = calibrate(AbsoluteResidual(), examples, 0.5)
    assert coverage(method, examples) == 1
    lower, upper = method.answer(batch([item])).regions[0, :2].tolist()
    residual = abs(Fraction(label) - Fraction(prediction))
    assert Fraction(lower) <= Fraction(item) - residual
    assert Fraction(upper) >= Fraction(item) + residual


@seeded
@given(st.lists(st.integers(-(2**40), 2**40).map(lambda i: i / 8), min_size=3, max_size=3))
def test_exact_arithmetic_moves_no_end(values):
    prediction, label, item = values
    answers = calibrate(AbsoluteResidual(), batch([prediction], [label]), 0.5).answer(batch([item]))
    residual = abs(label - prediction)
    assert answers.regions[0, :2].tolist() == [item - residual, item + residual]


@seeded
@given(st.lists(st.integers(0, 8), min_size=1, max_size=12))
def test_sets_grow_as_alpha_falls_even_among_near_ties(steps):
    def near_ties(offsets):
        p = 0.3 + 0.6e-7 * np.asarray(offsets)
        return batch(np.column_stack([p, 1 - p]), np.zeros(len(p), int))

    items = near_ties(np.arange(-6, 10, 0.25))
    sets = [calibrate(Lac(), near_ties(steps), a / 10).answer(items).regions for a in range(9, 0, -1)]
    assert (np.diff(np.array(sets, int), axis=0) >= 0).all()


def test_sets_depend_on_the_order_of_neither_classes_nor_examples():
    rng = np.random.default_rng(0)
    examples, items, order = draw_classes(rng, 99), draw_classes(rng, 200), rng.permutation(5)
    shuffled = batch(examples.outputs[:, order], np.argsort(order)[examples.labels])[rng.permutation(99)]
    expected = calibrate(Lac(), examples, 0.2).answer(items).regions[:, order]
    found = calibrate(Lac(), shuffled, 0.2).answer(batch(items.outputs[:, order])).regions
    np.testing.assert_array_equal(found, expected)


def test_working_in_blocks_changes_no_threshold_and_no_set():
    n = 3 * BLOCK_CELLS // 100 + 1
    examples = draw_classes(np.random.default_rng(0), n, classes=100)
    method = calibrate(Lac(), examples, 0.5)
    threshold = np.sort(1 - examples.outputs[np.arange(n), examples.labels])[n // 2]
    assert method.cutoffs[0].threshold == threshold
    np.testing.assert_array_equal(method.answer(examples).regions, 1 - examples.outputs <= threshold)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("name", SCORES)
def test_answers_grow_as_alpha_falls_under_every_rule(name, tied):
    rng, score = np.random.default_rng(1), named(name)
    examples, items = simulate(name, rng, 80, tied, rows_per_unit=2), simulate(name, rng, 40, tied)
    for rule in allowed_rules(name):
        regions = [calibrate(score, examples, a, **rule).answer(items).regions for a in (0.7, 0.4, 0.3, 0.01)]
        grown = np.array(regions, float)
        if score.task == "regression":
            grown = grown[..., :2] * [-1, 1]
        assert (grown[1:] >= grown[:-1]).all(), rule
        covered = np.array([score.covered(region, items.labels) for region in regions])
        assert (covered[1:] >= covered[:-1]).all(), rule


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("name", [*CLASS_SCORES, "multilabel"])
def test_the_order_of_classes_matters_under_no_rule(name, tied):
    rng, score, order = np.random.default_rng(2), named(name), np.array([2, 0, 3, 1])
    examples, items = simulate(name, rng, 120, tied, rows_per_unit=2), simulate(name, rng, 40, tied)
    labels = examples.labels[:, order] if name == "multilabel" else np.argsort(order)[examples.labels]
    moved = replace(examples, outputs=examples.outputs[:, order], labels=labels)[rng.permutation(120)]
    for rule in allowed_rules(name):
        expected = calibrate(score, examples, 0.3, **rule).answer(items).regions[:, order]
        found = calibrate(score, moved, 0.3, **rule).answer(replace(items, outputs=items.outputs[:, order]))
        np.testing.assert_array_equal(found.regions, expected, str(rule))


@pytest.mark.parametrize("name", [*CLASS_SCORES, "multilabel"])
def test_memory_grows_with_items_times_classes(name):
    data = simulate(name, np.random.default_rng(0), 10)
    data.outputs = np.tile(data.outputs, 5000) / 5000
    if name == "multilabel":
        data.labels = np.pad(data.labels, [(0, 0), (0, 4999 * CLASSES)])
    tracemalloc.start()
    try:
        calibrate(named(name), data, 0.2).answer(data)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # Even one byte for each pair of classes would be 250 times the outputs.
    assert peak < 12 * data.outputs.nbytes
