"""The rank, against its definition in integers."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import beta

from app.conformal.rank import min_n, rank, realised_coverage_90

THOUSANDTHS = [1, 5, 25, 125, 333, 999, *range(10, 1000, 10)]


def test_k_is_the_smallest_rank_that_covers_enough_for_every_n_up_to_2000():
    for thousandths in THOUSANDTHS:
        alpha, n = Fraction(thousandths, 1000), np.arange(1, 2001)
        k = np.array([rank(size, alpha) for size in n.tolist()])
        needed = (n + 1) * (1000 - thousandths)
        assert (1000 * k >= needed).all(), alpha
        assert (1000 * (k - 1) < needed).all(), alpha
        assert ((k <= n) == (n >= min_n(alpha))).all(), alpha


@pytest.mark.parametrize(("n", "k"), [(1, 1), (9, 8), (100, 91), (2_000_000, 1_800_001)])
def test_realised_coverage_spans_the_middle_90_percent_of_the_beta_law(n, k):
    assert beta(k, n + 1 - k).cdf(realised_coverage_90(n, k)) == pytest.approx([0.05, 0.95])
