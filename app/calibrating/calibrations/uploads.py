"""From the rows of a request to checked examples."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

from app.calibrating.calibrations import mistakes
from app.calibrating.calibrations.schemas import Notice, Recipe
from app.conformal.batch import Batch
from app.errors import invalid_field, quote, quote_all
from app.inputs import json_rows, validation
from app.inputs.classes import Classes
from app.inputs.files.rows import FileRows
from app.inputs.files.table import FileLimits
from app.inputs.layout import Layout
from app.inputs.request_body import Rows, Upload
from app.settings import Settings


@dataclass
class Examples:
    layout: Layout
    batch: Batch
    notices: list[Notice] = field(default_factory=list)
    locate_errors: Callable[[], AbstractContextManager[None]] = nullcontext
    """Gives faults that are found later their place in the file."""
    classes_are_numbered: bool = False
    """Whether the classes are 0 to K − 1 only because nothing named them."""


def read_examples(recipe: Recipe, rows: Rows, settings: Settings) -> Examples:
    most_classes, most_examples = settings.limit("max_classes"), settings.limit("max_examples")
    if recipe.classes and recipe.score.task == "regression":
        raise invalid_field("classes", f"does not apply to {recipe.score.name}, which scores numbers")
    most_classes.check(len(recipe.classes or ()))
    classes = Classes(recipe.classes, declared=True) if recipe.classes else None
    layout = Layout(recipe.score, recipe.rule, classes, labelled=True)

    if isinstance(rows, Upload):
        bounds = FileLimits(settings.limit("max_file_bytes"), most_examples, most_classes)
        table = FileRows(rows.file, rows.options, bounds, layout)
        batch = table.read()
        notices = list(_about_the_file(table, batch))
        return Examples(
            table.layout, batch, notices, table.locate_errors, table.per_class.classes_are_numbered
        )

    listed = json_rows.split(rows, "examples", most_examples)
    if classes is None and recipe.score.task != "regression":
        layout = replace(layout, classes=json_rows.infer_classes(listed, recipe.score, most_classes))
    batch = json_rows.read(listed, layout)
    validation.check_ends(batch, layout)
    is_lone = recipe.score.sums_to_one and type(json_rows.first_output(listed, recipe.score)) is float
    return Examples(
        layout, batch, [*mistakes.never_below_half(batch, 1, "The probability")] if is_lone else []
    )


def _about_the_file(table: FileRows, batch: Batch) -> Iterator[Notice]:
    if table.inferred:
        taken = ", and ".join(f"{quote(column)} as the {field}" for field, column in table.inferred.items())
        yield {"code": "inferred_columns", "message": f"The file was read with {taken}."}
    if ignored := table.ignored():
        yield {"code": "ignored_columns", "message": f"Not used: {quote_all(ignored)}."}
    yield from mistakes.label_is_top_class(table.layout, batch, table.other_labels())
    if table.per_class.lone_column:
        header, position = table.per_class.lone_column
        yield from mistakes.never_below_half(
            batch, position, f"The probability in the column {quote(header)}"
        )
