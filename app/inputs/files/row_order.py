"""Decides whether a column that lists classes gives the order of each row's numbers.

A zero-shot pipeline sorts its scores and lists their classes beside them. But the same list beside numbers
in the order of the classes is only a ranking, and with two classes it may be a one-hot label.
"""

from typing import Any

import numpy as np

from app.conformal.batch import Array
from app.errors import Refusal
from app.inputs.classes import Classes
from app.inputs.files import names, nested
from app.inputs.files.table import Table, file_fault
from app.inputs.spelling import plain
from app.inputs.validation import each

FIELD = "order"
ROWS_TO_TELL_SORTED = 8


def places(listed: Any, classes: Classes, field: str) -> Array:
    """Gives shape (rows, classes): where each class stands in its row's list."""

    def order(named: Any) -> list[int]:
        if not isinstance(named, list):
            raise ValueError("has no list of its classes beside it")
        # Integers that are not the classes are positions, as the indices of torch.topk are.
        is_numbers = classes.declared and all(type(n) is int and 0 <= n < len(classes) for n in named)
        if is_numbers and any(classes.find(n) is None for n in named):
            named = [classes.names[position] for position in named]
        return classes.order(named)

    parts = nested.in_steps(
        lambda some: np.array(each(order, nested.values(some, field), field)), listed, field
    )
    return np.concatenate(parts)


def gives_the_order(table: Table, column: int, listed: Any, merits: Array, classes: Classes) -> bool:
    """`merits` has shape (rows, classes): the numbers as they were sent, with larger ones better."""
    name = plain(table.names[column])
    try:
        where = places(listed, classes, "")
    except Refusal:
        return name in names.SURELY_ROW_CLASSES and _is_sorted(merits)  # Reading it then names the bad row.
    may_be_one_hot = len(classes) == 2 and "0" in classes.texts and ("label" in name or "hot" in name)
    if _is_sorted(merits) and (len(merits) >= ROWS_TO_TELL_SORTED or not may_be_one_hot):
        return True
    is_ranking = _is_sorted(np.take_along_axis(merits, np.argsort(where, axis=1), axis=1))
    if (is_ranking and classes.declared) or (may_be_one_hot and not _is_sorted(merits)):
        return False
    if (where == np.arange(len(classes))).all():
        return True  # It changes nothing so far, and a later row's own order must not be missed.
    if name in names.SURELY_ROW_CLASSES and not may_be_one_hot:
        return True
    header = table.names[column]
    raise file_fault(
        f"lists the classes in an order of its own. If each row's numbers are in that order, send the field "
        f'columns={{"{FIELD}": "{header}"}}. If they are in the order of `classes`, send '
        f'columns={{"{FIELD}": null}}',
        table.header_line,
        header,
    )


def _is_sorted(merits: Array) -> bool:
    return bool((np.diff(merits, axis=1) <= 0).all())
