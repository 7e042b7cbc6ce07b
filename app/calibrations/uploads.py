"""From the body of a request to checked examples."""

import msgspec

from app.calibrations.schemas import Recipe
from app.conformal.batch import Batch
from app.errors import invalid_field, over_limit
from app.inputs import json_rows
from app.inputs.classes import Classes
from app.inputs.layout import Layout
from app.settings import Settings


def read_examples(recipe: Recipe, raw: msgspec.Raw | None, settings: Settings) -> tuple[Layout, Batch]:
    rows = json_rows.split(raw, "examples")
    if not rows:
        raise invalid_field("examples", "is empty; send at least one labelled example")
    if len(rows) > settings.max_examples:
        raise over_limit("examples", settings.max_examples, "max_examples")
    classes = None
    if recipe.score.task == "regression":
        if recipe.classes is not None:
            raise invalid_field("classes", f"does not apply to {recipe.score.name}, which scores numbers")
    elif recipe.classes:
        classes = Classes(recipe.classes, declared=True)
    else:
        classes = json_rows.infer_classes(rows, recipe.score)
    if classes and len(classes) > settings.max_classes:
        raise over_limit("classes", settings.max_classes, "max_classes")
    layout = Layout(recipe.score, recipe.rule, classes, labelled=True)
    return layout, json_rows.read(rows, layout)
