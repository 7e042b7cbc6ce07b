"""What holds for any data."""

from fractions import Fraction

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from app.conformal.batch import BLOCK_CELLS
from app.conformal.scores.classes import Lac
from app.conformal.scores.numbers import AbsoluteResidual
from tests.conformal.methods import batch, calibrate, coverage, draw_classes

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
    assert method.cutoff.threshold == threshold
    np.testing.assert_array_equal(method.answer(examples).regions, 1 - examples.outputs <= threshold)
