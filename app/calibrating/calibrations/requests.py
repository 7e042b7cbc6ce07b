"""Reads a request for a calibration, which brings its own examples or takes them `from` a stored one."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from app.access.callers import Caller
from app.calibrating.calibrations.schemas import NewCalibration
from app.calibrating.calibrations.service import Calibrations
from app.calibrating.calibrations.uploads import Examples, check_bounds, read_examples
from app.conformal.batch import blocks
from app.conformal.diagnostics import ClassName
from app.errors import invalid_field
from app.inputs import documents, validation
from app.inputs.classes import Classes
from app.inputs.layout import Layout
from app.inputs.request_body import Rows
from app.settings import Settings
from app.storage.packing import to_json


def read_request(
    caller: Caller, fields: dict[str, Any], rows: Rows, calibrations: Calibrations, settings: Settings
) -> tuple[NewCalibration, Examples]:
    if "from" not in fields:
        new = documents.validate(NewCalibration, fields)
        examples = read_examples(new.recipe, rows, settings)
        check_bounds(examples)
        if new.classes is None:
            examples = with_earlier_classes(
                examples, calibrations.declared_classes(caller, new.model_version)
            )
        return new, examples
    if rows is not None:
        raise invalid_field("examples", "cannot be sent with `from`, which takes the stored ones")
    return _derive(caller, calibrations, fields)


def _derive(
    caller: Caller, calibrations: Calibrations, changes: dict[str, Any]
) -> tuple[NewCalibration, Examples]:
    """Keeps the stored examples and draws, and changes only the fields that were sent."""
    source = calibrations.referenced(caller, "from", changes.pop("from"))
    fields = (
        source.recipe.carried_over(changes.get("control")) | {"description": source.description} | changes
    )
    new = documents.validate(NewCalibration, fields)
    old = source.recipe.score
    erasures_seen = calibrations.erasures(caller)
    examples = calibrations.all_examples(source)
    outputs = source.layout.outputs_for(new.score, examples.outputs)
    if outputs is None:
        raise invalid_field(
            "score",
            f"{new.score.name} needs other outputs or labels than those stored for {old.name}; "
            "upload the examples again",
        )
    procedure = new.recipe.procedure()
    is_weighted = "weight" in procedure.needs
    if is_weighted and examples.weights is None:
        raise invalid_field("weighted", "needs weights, and none are stored; upload the examples again")
    if new.classes != source.recipe.classes and to_json(new.classes) != to_json(source.class_names):
        raise invalid_field("classes", "cannot change, since the stored outputs are in the stored order")
    classes = Classes(new.classes, declared=True) if new.classes else source.layout.classes
    layout = Layout(new.score, procedure, classes, labelled=True)

    examples = replace(examples, outputs=outputs, weights=examples.weights if is_weighted else None)
    with validation.faults_within(layout.noun):
        validation.check(examples, layout)
    derived = Examples(layout, examples, erasures_seen=erasures_seen)
    if "bounds" in changes:  # A recalibration may have stored outcomes outside the bounds that it kept.
        check_bounds(derived)
    return new, derived


def with_earlier_classes(examples: Examples, declared: Iterable[list[ClassName]]) -> Examples:
    """Gives an upload that declares no classes the newest of the model's `declared` lists with the same set.

    Callers send outputs in the order of the classes and expect sets in their type, so neither may change.
    """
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
    """Moves the classes in place. `order`, (classes,), gives each class's old position."""
    batch = examples.batch
    assert batch.labels is not None
    if (np.diff(order) == 1).all():
        return
    batch.outputs = np.require(batch.outputs, requirements="W")
    for rows in blocks(*batch.outputs.shape):  # In place, since the matrix may be large.
        batch.outputs[rows] = batch.outputs[rows][:, order]
    if examples.layout.score.several_labels:
        batch.labels = batch.labels[:, order]
    else:
        batch.labels = np.argsort(order).astype(np.int32)[batch.labels]
