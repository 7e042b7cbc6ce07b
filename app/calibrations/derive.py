"""A new calibration `from` a stored one: its examples and draws, with only the fields sent changed."""

from dataclasses import replace
from typing import Any

from app.calibrations.schemas import NewCalibration
from app.calibrations.service import Calibrations
from app.conformal.batch import Batch
from app.db.packing import to_json
from app.errors import invalid_field
from app.inputs import documents, validation
from app.inputs.classes import Classes
from app.inputs.layout import Layout


def derive(calibrations: Calibrations, changes: dict[str, Any]) -> tuple[NewCalibration, Layout, Batch]:
    source = calibrations.referenced("from", changes.pop("from"))
    new = documents.validate(
        NewCalibration, source.recipe.model_dump() | {"description": source.description} | changes
    )
    old = source.recipe.score
    if new.score.task != old.task or not set(new.score.reads) <= set(old.reads):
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

    examples = calibrations.all_examples(source)
    if not classes:
        examples = replace(
            examples, outputs=examples.outputs[:, [old.reads.index(f) for f in new.score.reads]]
        )
    if not new.weighted:
        examples = replace(examples, weights=None)
    with validation.rows_of(layout.noun):
        validation.check(examples, layout)
    return new, layout, examples
