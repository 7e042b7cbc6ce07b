"""An upload that declares no classes follows its model's earlier calibrations.

Callers send outputs in the order of the classes and expect sets in their type, so a new calibration of the
same model must change neither.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from app.calibrating.calibrations.uploads import Examples
from app.conformal.batch import blocks
from app.conformal.diagnostics import ClassName
from app.inputs.classes import Classes


def with_earlier_classes(examples: Examples, declared: Iterable[list[ClassName]]) -> Examples:
    """`declared` are the model's lists of classes, newest first. The first with the same set wins."""
    own = examples.layout.classes
    if own is None or (own.declared and not examples.classes_are_numbered):
        return examples
    for names in declared:
        if len(names) != len(own):
            continue
        order = [own.find(name, by_meaning=True) for name in names]
        # The columns of a bare matrix have no names to be moved by, so only its classes' type can change.
        if set(order) == set(range(len(own))) and (not own.declared or order == [*range(len(own))]):
            _reorder(examples, np.array(order))
            return replace(examples, layout=replace(examples.layout, classes=Classes(names, declared=True)))
    return examples


def _reorder(examples: Examples, order: np.ndarray) -> None:
    """`order` gives each class's old position."""
    batch = examples.batch
    assert batch.labels is not None
    if (np.diff(order) == 1).all():
        return
    batch.outputs = np.require(batch.outputs, requirements="W")
    for rows in blocks(*batch.outputs.shape):  # In place, since the matrix may be large.
        batch.outputs[rows] = batch.outputs[rows][:, order]
    is_multilabel = batch.labels.ndim == 2
    batch.labels = (
        batch.labels[:, order] if is_multilabel else np.argsort(order).astype(np.int32)[batch.labels]
    )
