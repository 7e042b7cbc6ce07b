"""Work that is done in pieces gives what it would give at once, and takes less room."""

import tracemalloc
from bisect import bisect_left
from contextlib import contextmanager
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest

from app.calibrating.calibrations import fingerprints
from app.calibrating.calibrations.uploads import check_independence
from app.conformal.batch import Batch, encode_texts
from app.conformal.intervals import leeway
from app.conformal.procedures.kinds import choose
from app.conformal.procedures.rule import Rule
from app.conformal.thresholds import RUN, Sample, SortedScores
from app.errors import Refusal
from app.inputs.gathering import gather
from app.storage.records import digest
from tests.conformal.methods import named

ROWS = 200_000


@contextmanager
def at_most(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] <= size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("count", [1, RUN - 1, RUN, RUN + 1, 5 * RUN])
@pytest.mark.parametrize("choices", [[0.1], [0, 0, 0, 1], [3, 2.0**70], [5e-324, 0.3, 1e300], [5e-324]])
def test_weighted_thresholds_are_exact(count, choices):
    weights = np.random.default_rng(count).choice(np.array(choices, float), count)
    sums = list(accumulate(map(Fraction, weights)))
    examples = Batch(np.empty((count, 0)), weights=weights)
    sample = Sample(np.arange(count, dtype=float), np.zeros(count, bool), 0.0, examples)
    own = np.array([0, 0.1, 7, *choices], float)
    for alpha in (Fraction(share, 20) for share in range(1, 20)):
        found = SortedScores(sample, alpha).limits(Batch(np.empty((len(own), 0)), weights=own)).threshold
        places = [bisect_left(sums, (1 - alpha) * (sums[-1] + Fraction(weight))) for weight in own]
        assert found.ravel().tolist() == [place if place < count else np.inf for place in places]


def test_the_last_row_decides_whether_a_column_was_float32():
    column, residuals = np.full(ROWS, 0.3), np.full(ROWS, 1e-6)
    with at_most(3 * column.nbytes):
        assert leeway(column, residuals).all()
    column[-1] = 1 / 3
    assert not leeway(column, residuals).any()


def test_repeats_are_found_without_a_set_of_all_names():
    ids, procedure = [str(row) for row in range(ROWS)], choose(named("lac"), Rule(Fraction(1, 10)))
    examples = Batch(np.empty((ROWS, 0)), ids=ids)
    with at_most(16 * ROWS):
        check_independence(examples, procedure)
    ids[-1] = "7"
    with pytest.raises(Refusal) as refused:
        check_independence(examples, procedure)
    assert [fault.loc for fault in refused.value.faults] == [("examples", ROWS - 1, "id")]


def test_texts_are_numbered_across_blocks():
    texts = [str(row % 30_000) if row % 7 else None for row in range(50_000)]
    names, codes = encode_texts(texts)
    assert names == sorted(set(texts) - {None})
    assert [None if code < 0 else names[code] for code in codes] == texts


def test_texts_that_only_some_batches_have():
    parts = [Batch(np.zeros((2, 1)), units=units) for units in (None, ["a", None], None)]
    whole = gather(iter(parts), 6)
    assert (whole.ids, whole.units) == (None, [None, None, "a", None, None, None])


def test_fingerprints_are_packed_once_each():
    prints = [np.array(some, fingerprints.PRINT) for some in ([2**63, 5, 5], [1, 2**63])]
    assert fingerprints.packed(prints) == np.unique(np.concatenate(prints)).tobytes()


@pytest.mark.parametrize("size", [0, 65_535, 65_536, 4_000_000])
def test_a_long_column_is_hashed_where_it_lies(size):
    head, column = (1, "a", None, *range(20)), np.random.default_rng(0).bytes(size)
    expected = digest((*head, column))
    with at_most(200_000):
        assert digest((*head, memoryview(column))) == expected
