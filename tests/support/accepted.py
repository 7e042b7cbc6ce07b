"""Calibrations that bound the error among accepted answers, and rows with candidates."""

from tests.support.data import classification, unique

BOUND = {"control": "accepted_error", "alpha": 0.05}
SURE, UNSURE = [0.99, 0.01, 0], [0.55, 0.45, 0]


def from_pairs(pairs, **fields):
    return classification([{"probabilities": p, "label": label} for p, label in pairs], **fields)


def two_hundred(**fields):
    """Doubts of 0.001 to 0.2. The surest 160 are right and the rest wrong, so the cut is at 0.161."""
    rows = [([1 - i / 1000, i / 1000, 0], "cat" if i <= 160 else "dog") for i in range(1, 201)]
    return from_pairs(rows, **BOUND | fields)


def retrieval(examples, **fields):
    """From pairs of candidates and a label."""
    rows = [{"candidates": candidates, "label": label} for candidates, label in examples]
    return {"model_version": unique("model"), "score": "candidates", "alpha": 0.2, "examples": rows} | fields


def nine_queries(**fields):
    """The right candidates score 1 to 9, so a set keeps the scores of 2 and more."""
    return retrieval([({f"right-{i}": i, f"wrong-{i}": 5.5}, f"right-{i}") for i in range(1, 10)], **fields)
