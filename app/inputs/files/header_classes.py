"""Classes that a request does not declare, and that are therefore taken from the names of columns."""

from collections.abc import Collection, Sequence

import numpy as np

from app.conformal.batch import Array, Batch
from app.inputs.files import names
from app.inputs.spelling import plain

ROWS = 1000
MOST_STRAYS = 3


def spelt_like_labels(headers: Sequence[str], labels: Collection[str]) -> list[str]:
    """The classes in the labels' case and spacing, as for the header P_CAT above the label cat."""
    # True and true match by their meaning, and must give the same class whatever the format.
    unmatched = {plain(label): label for label in sorted(set(labels) - set(headers))}
    unmatched = {name: label for name, label in unmatched.items() if name not in ("true", "false")}
    changed = {
        header: unmatched[plain(header)]
        for header in headers
        if header not in labels and plain(header) in unmatched
    }
    # A class that is not among these labels is likely to differ from its header as the others do.
    cases = (str.lower, str.upper, str.capitalize, str.title)
    alike = [case for case in cases if changed and all(case(old) == new for old, new in changed.items())]
    respelt = [changed.get(h, alike[0](h) if alike and h not in labels else h) for h in headers]
    return respelt if len(set(respelt)) == len(headers) else list(headers)


def strays(batch: Batch, classes: Sequence[str], sum_to_one: bool) -> list[int]:
    """The positions of columns such as p_value, which look like a class's and are not.

    Such a column is never a label. Either the rows sum to 1 only without it, or it has a statistic's name.
    """
    assert batch.labels is not None
    is_label = (
        batch.labels.any(axis=0)
        if batch.labels.ndim == 2
        else np.bincount(batch.labels, minlength=len(classes))
    )
    suspects = np.flatnonzero(is_label == 0)
    named = [i for i in suspects.tolist() if plain(classes[i]) in names.STATISTICS]
    if not sum_to_one:
        return named
    rows = np.asarray(batch.outputs[: max(1, min(ROWS, 1_000_000 // len(classes)))], np.float64)
    return _excess(rows, suspects) or [i for i in named if batch.outputs[:, i].max() < 0.001]


def _excess(rows: Array, suspects: Array) -> list[int]:
    """A few suspects whose removal takes away nearly all by which the rows miss 1, if there are such."""
    excess = rows.sum(axis=1) - 1
    before, found = np.abs(excess).mean(), []
    for _ in range(min(MOST_STRAYS, len(suspects)) if before > 1e-5 else 0):
        left = np.abs(excess[:, None] - rows[:, suspects]).mean(axis=0)
        found.append(best := int(suspects[left.argmin()]))
        if left.min() < before / 20:
            return found
        excess, suspects = excess - rows[:, best], suspects[suspects != best]
    return []
