"""A bound on a reply, which repeats the names of classes for every item and so can dwarf its request."""

from dataclasses import replace

from app.calibrating.calibrations.calibration import Calibration
from app.conformal.batch import Batch, draw
from app.errors import Limit
from app.inputs.classes import Classes

P_VALUE_BYTES = 20


def most_for_an_item(classes: Classes, with_p_values: bool) -> int:
    """Every class may be in the set, and again among the uncalibrated ones."""
    return 2 * classes.total_json_size + with_p_values * P_VALUE_BYTES * len(classes)


def check(calibration: Calibration, items: Batch, with_p_values: bool, limit: Limit) -> None:
    """Works out the sets on trial, since one reply that is too large must not fail a whole batch."""
    procedure, classes = calibration.procedure, calibration.layout.classes
    assert classes is not None
    limit = limit._replace(what="bytes of classes and p-values in its reply")
    uncalibrated = 0 if procedure.uncalibrated is None else int(procedure.uncalibrated @ classes.json_sizes)
    size = len(items) * (uncalibrated + with_p_values * P_VALUE_BYTES * len(classes))
    for block in items.blocks():
        sets = procedure.answer(replace(block, draws=draw(procedure.draws, block))).regions
        size += int(sets.sum(axis=0) @ classes.json_sizes)
        limit.check(size)
