"""From the rows of a request to checked examples."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

from app.calibrations.schemas import Notice, Recipe
from app.conformal.batch import Batch
from app.errors import invalid_field, quote_all
from app.inputs import json_rows
from app.inputs.classes import Classes
from app.inputs.files.rows import FileRows
from app.inputs.files.table import Bounds
from app.inputs.layout import Layout
from app.inputs.sent import Rows, Upload
from app.settings import Settings


@dataclass
class Examples:
    layout: Layout
    batch: Batch
    notices: list[Notice] = field(default_factory=list)
    placing: Callable[[], AbstractContextManager[None]] = nullcontext
    """Gives faults that are found later their place in the file."""


def read_examples(recipe: Recipe, rows: Rows, settings: Settings) -> Examples:
    most_classes, most_examples = settings.limit("max_classes"), settings.limit("max_examples")
    if recipe.classes and recipe.score.task == "regression":
        raise invalid_field("classes", f"does not apply to {recipe.score.name}, which scores numbers")
    most_classes.check(len(recipe.classes or ()))
    classes = Classes(recipe.classes, declared=True) if recipe.classes else None
    layout = Layout(recipe.score, recipe.rule, classes, labelled=True)

    if isinstance(rows, Upload):
        bounds = Bounds(settings.limit("max_file_bytes"), most_examples, most_classes)
        table = FileRows(rows.file, rows.options, bounds, layout)
        batch, notices = table.read(), []
        if ignored := table.ignored():
            notices.append(Notice(code="ignored_columns", message=f"Not used: {quote_all(ignored)}."))
        return Examples(table.layout, batch, notices, table.placing)

    listed = json_rows.split(rows, "examples", most_examples)
    if classes is None and recipe.score.task != "regression":
        layout = replace(layout, classes=json_rows.infer_classes(listed, recipe.score, most_classes))
    return Examples(layout, json_rows.read(listed, layout))
