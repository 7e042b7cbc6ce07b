"""The arithmetic of the index of facts."""

import numpy as np

from app.serving.indexes.facts import LOW_BITS, NONE, places_of


def test_tags_that_share_their_low_bits_are_told_apart():
    known = [5 + (LOW_BITS + 1) * n for n in (3, 1, 2)] + [9]
    tags = np.array([*known, 5, NONE, 0])
    assert places_of(tags, known).tolist() == [0, 1, 2, 3, -1, -1, -1]
