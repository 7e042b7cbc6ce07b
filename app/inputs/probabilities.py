"""Makes probabilities from logits, checks them, and says what is likely wrong with bad ones."""

from collections.abc import Iterator

import numpy as np

from app.conformal.batch import Array, Floats
from app.errors import Fault, invalid

FIELD = "probabilities"
# These bounds admit float16 and rounded output, and still exclude logits and percentages.
LOWEST, HIGHEST, SUM_SLACK = -0.001, 1.001, 0.1
_PERCENTAGES = "The values look like percentages; divide them by 100"
_AS_LOGITS = "send them as `logits`"


@np.errstate(over="ignore")
def from_logits(logits: Array, sum_to_one: bool) -> Floats:
    """Takes and gives shape (rows, classes): the softmax of each row, or else the sigmoid of each entry."""
    logits = np.ascontiguousarray(logits, np.float64)  # The order of a row's sum then never varies.
    if not sum_to_one:
        return np.asarray(1 / (1 + np.exp(-logits)))
    powers: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def check(rows: Floats, sum_to_one: bool) -> None:
    """Refuses rows that are not probabilities. Takes shape (rows, classes); faults are at (row, field)."""
    # The slack absorbs the rounding of the sum itself, so that 0.9 and 1.1 are inside.
    slack = SUM_SLACK + 1e-9 if sum_to_one else np.inf
    in_range = rows.min() >= LOWEST and rows.max() <= HIGHEST
    if in_range and np.abs(np.einsum("ij->i", rows) - 1).max() <= slack:
        return
    with np.errstate(all="ignore"):
        outside = ~((rows >= LOWEST) & (rows <= HIGHEST))
        bad = np.flatnonzero(outside.any(axis=1) | ~(np.abs(rows.sum(axis=1) - 1) <= slack))
        if len(bad):
            raise invalid(_faults(rows, outside, bad, sum_to_one), count=len(bad))


def _faults(rows: Floats, outside: Array, bad: Array, sum_to_one: bool) -> Iterator[Fault]:
    # Where the first of two numbers was worked out from the second, only the second is the caller's.
    first = int(sum_to_one and rows.shape[1] == 2 and bool((rows[:, 0] == 1 - rows[:, 1]).all()))
    cause = _why_outside(rows[:, first:], sum_to_one and not first)
    for row in bad.tolist():
        if outside[row].any():
            output = first + int(outside[row, first:].argmax())
            is_percent = sum_to_one and rows[row].min() >= 0 and abs(rows[row].sum() - 100) <= 10
            message = f"{rows[row, output]:g} is not a probability. {_PERCENTAGES if is_percent else cause}"
            yield Fault((row, FIELD), message, output=output)
        else:
            message = f"The probabilities sum to {rows[row].sum():g}, not 1, and are never renormalised."
            yield Fault((row, FIELD), f"{message} {_why_not_one(rows[row])}")


def _why_outside(rows: Floats, sum_to_one: bool) -> str:
    low, high = rows.min(), rows.max()
    if low >= -0.02 and high <= 1.02:
        return "It is close to one, so rounding is the likely cause; clip the values to between 0 and 1"
    if low >= 0 and high <= 100.1 and (not sum_to_one or abs(np.median(rows.sum(axis=1)) - 100) <= 10):
        if _is_mostly_probabilities(rows):
            return "The other rows look right, so it may be a percentage or a slip of typing"
        return _PERCENTAGES
    if _is_mostly_probabilities(rows):
        return f"The other rows look right, so it may stand for a missing value; for logits, {_AS_LOGITS}"
    return f"If the values are logits or log-probabilities, {_AS_LOGITS}"


def _is_mostly_probabilities(rows: Floats) -> bool:
    """Small percentages pass for probabilities, so it takes nearly all rows to tell."""
    return bool(((rows >= LOWEST) & (rows <= HIGHEST)).all(axis=1).mean() >= 0.75)


def _why_not_one(row: Floats) -> str:
    for places in (1, 2, 3, 4, 5):
        is_rounded = np.abs(row - row.round(places)).max() < 1e-7
        if is_rounded and abs(row.sum() - 1) <= len(row) * 0.5 * 10**-places:
            return (
                f"Rounding {len(row):,} of them to a few decimal places is the likely cause; save all their "
                "digits, and send every class's"
            )
    if row.sum() > 1:
        return "A column may not be a class; or, if several classes can be true, use the score multilabel"
    return "Send every class's probability, not only the top ones"
