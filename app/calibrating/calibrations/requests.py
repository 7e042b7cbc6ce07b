"""A request for a calibration: with its own examples, or `from` a stored one."""

from dataclasses import replace
from typing import Any

from app.access.callers import Caller
from app.calibrating.calibrations.inheritance import with_earlier_classes
from app.calibrating.calibrations.schemas import NewCalibration
from app.calibrating.calibrations.service import Calibrations
from app.calibrating.calibrations.uploads import Examples, read_examples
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
        examples = read_examples(new, rows, settings)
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
    new = documents.validate(
        NewCalibration, source.recipe.carried_over() | {"description": source.description} | changes
    )
    old = source.recipe.score
    examples = calibrations.all_examples(source)
    outputs = source.layout.outputs_for(new.score, examples.outputs)
    if outputs is None:
        raise invalid_field(
            "score",
            f"{new.score.name} needs other outputs or labels than those stored for {old.name}; "
            "upload the examples again",
        )
    if new.weighted and not source.recipe.weighted:
        raise invalid_field("weighted", "needs weights, and none are stored; upload the examples again")
    if new.classes != source.recipe.classes and to_json(new.classes) != to_json(source.class_names):
        raise invalid_field("classes", "cannot change, since the stored outputs are in the stored order")
    classes = Classes(new.classes, declared=True) if new.classes else source.layout.classes
    layout = Layout(new.score, new.rule, classes, labelled=True)

    examples = replace(examples, outputs=outputs, weights=examples.weights if new.weighted else None)
    with validation.faults_within(layout.noun):
        validation.check(examples, layout)
    return new, Examples(layout, examples)
