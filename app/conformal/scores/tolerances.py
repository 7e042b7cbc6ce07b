"""How far a number can move when a float32 travels as binary in one place and as text in another.

Stored thresholds are fitted again from these results, so a change here takes a new version of the scores.
"""

import numpy as np

from app.conformal.batch import Bools, Floats, blocks

# A float32's text lies within 2⁻²⁴ of it, relatively. Four times that lets the tolerance around any one
# spelling of a tie hold all of the others.
RELATIVE_TOLERANCE = 2.5e-7
# A column that was never float32 keeps its tolerance only while that is at most this share of the residual.
NEGLIGIBLE = 1e-4

_SMALLEST_NORMAL = 2.0**-126
# A table, since the last bit of a logarithm or a power can differ between machines.
_POWERS_OF_TEN = np.array([float(f"1e{exponent}") for exponent in range(-46, 40)])


@np.errstate(all="ignore")
def leeway(column: Floats, residuals: Floats) -> Floats:
    """(rows,): the tolerance for each number of a column; 0 for one that has a single spelling.

    `residuals`, also (rows,), are in the column's units, and are what a tolerance is large or small beside.
    """
    spans = list(blocks(len(column), 1))
    # The first rows nearly always settle it for float64.
    is_float32 = all(_could_be_float32(column[rows]) for rows in [slice(16), *spans])
    room = np.empty(len(column))
    for rows in spans:
        room[rows] = _leeway(column[rows], residuals[rows], is_float32)
    return room


def _leeway(column: Floats, residuals: Floats, is_float32: bool) -> Floats:
    room = RELATIVE_TOLERANCE * np.maximum(np.abs(column), _SMALLEST_NORMAL)
    if is_float32:
        return np.where(_is_short(column), 0.0, room)
    # Timestamps, say, are finer than float32, and its rounding error would swamp their residuals.
    is_fine_fraction = 1024 * column != np.floor(1024 * column)
    return np.where(is_fine_fraction & (room <= NEGLIGIBLE * np.abs(residuals)), room, 0.0)


def _could_be_float32(column: Floats) -> bool:
    """Whether every number is a float32, either in full or rounded to fewer digits."""
    error = np.abs(column - column.astype(np.float32))
    # In full means to 15 digits, which is all that spreadsheets and R write.
    unexplained = error > 1e-14 * np.abs(column)
    numbers, error = column[unexplained], error[unexplained]
    # A float32 keeps any six digits, so a shorter text is also its rounding to six.
    for digits in range(6, 15):
        unit = _last_place(numbers, digits)
        unexplained = ~(_is_multiple(numbers, unit) & (error <= 0.5001 * unit))
        numbers, error = numbers[unexplained], error[unexplained]
    return bool((error <= _SMALLEST_NORMAL * 2.0**-24).all())


def _is_short(column: Floats) -> Bools:
    """(rows,): whether a number is a float32 whose shortest text is exact, as with 3 and 0.75."""
    short = (column == column.astype(np.float32)) & _is_multiple(column, _last_place(column, 9))
    # Writing text is slow, so only the distinct numbers that remain are written.
    distinct, places = np.unique(column[short], return_inverse=True)
    short[short] = (distinct.astype(np.float32).astype(str).astype(np.float64) == distinct)[places]
    found: Bools = short
    return found


def _last_place(numbers: Floats, digits: int) -> Floats:
    """(rows,): the worth of the last digit, when each number is written with this many."""
    above = np.searchsorted(_POWERS_OF_TEN[:-1], np.abs(numbers), "right")
    unit: Floats = _POWERS_OF_TEN[above] / 10**digits
    return unit


def _is_multiple(numbers: Floats, unit: Floats) -> Bools:
    count = numbers / unit
    whole: Bools = np.abs(count - np.rint(count)) <= 1e-15 * np.abs(count)
    return whole
