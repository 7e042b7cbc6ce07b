"""Turns the rows of a request into checked examples."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from app.calibrating.calibrations import findings
from app.calibrating.calibrations.recipe import Recipe
from app.calibrating.calibrations.schemas import Notice
from app.conformal.batch import Array, Batch, Texts, blocks
from app.conformal.procedures.base import Procedure
from app.errors import Code, Fault, invalid, invalid_field, quote, quote_all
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
    """Within this context, a fault in an example is reported at its line and column in the file."""
    classes_are_numbered: bool = False
    """Whether the classes are 0 to K − 1 only because nothing named them."""
    erasures_seen: int | None = None
    """For examples that were copied from records: `Calibrations.erasures` before those were read."""


def read_examples(recipe: Recipe, rows: Rows, settings: Settings) -> Examples:
    most_classes, most_examples = settings.limit("max_classes"), settings.limit("max_examples")
    if recipe.classes and not recipe.score.has_classes:
        raise invalid_field(
            "classes", f"does not apply to {recipe.score.name}, which scores numbers or candidates"
        )
    most_classes.check(len(recipe.classes or ()))
    classes = Classes(recipe.classes, declared=True) if recipe.classes else None
    layout = Layout(recipe.score, recipe.procedure(), classes, labelled=True)

    if isinstance(rows, Upload):
        bounds = FileLimits(settings.limit("max_file_bytes"), most_examples, most_classes)
        table = FileRows(rows.file, rows.options, bounds, layout)
        batch = table.read()
        notices = list(_about_the_file(table, batch))
        are_numbered = table.per_class.classes_are_numbered
        return Examples(table.layout, batch, notices, table.locate_errors, are_numbered)

    listed = json_rows.split(rows, "examples", most_examples)
    if classes is None and recipe.score.has_classes:
        layout = replace(layout, classes=json_rows.infer_classes(listed, recipe.score, most_classes))
    batch = json_rows.read(listed, layout)
    validation.check_ends(batch, layout)
    is_lone = recipe.score.sums_to_one and type(json_rows.first_output(listed, recipe.score)) is float
    notices = [*findings.never_below_half(batch, 1, "The probability")] if is_lone else []
    return Examples(layout, batch, notices)


def _about_the_file(table: FileRows, batch: Batch) -> Iterator[Notice]:
    if table.inferred:
        taken = ", and ".join(f"{quote(column)} as the {field}" for field, column in table.inferred.items())
        yield {"code": "inferred_columns", "message": f"The file was read with {taken}."}
    if ignored := table.ignored():
        yield {"code": "ignored_columns", "message": f"Not used: {quote_all(ignored)}."}
    yield from findings.label_is_top_class(table.layout, batch, table.other_labels())
    if table.per_class.lone_column:
        header, position = table.per_class.lone_column
        source = f"The probability in the column {quote(header)}"
        yield from findings.never_below_half(batch, position, source)


def check_bounds(examples: Examples, rows: slice = slice(None)) -> None:
    """Refuses uploaded examples that the calibration says cannot happen."""
    layout, labels = examples.layout, examples.batch.labels
    if layout.score.task == "regression" and labels is not None:
        with examples.locate_errors(), validation.faults_within(layout.noun):
            is_outside = ~layout.procedure.can_hold(labels[rows])
            validation.refuse_rows(is_outside, "label", lambda row: f"is {labels[row]:g}, outside the bounds")


def check_independence(examples: Batch, procedure: Procedure) -> None:
    """Checks that each example is a separate draw, as far as ids and units can show it."""
    if examples.ids and None in examples.ids:
        advice = "is missing, though other examples have one; give every example an id, or none"
        rows = (row for row, name in enumerate(examples.ids) if name is None)
        raise invalid(Fault(("examples", row, "id"), advice) for row in rows)
    _refuse_repeats(examples.ids, "id", "duplicate_id", "send each example once")
    if "unit" not in procedure.needs:
        advice = 'rows of one unit are not independent; keep one, or set per_unit to "sample" or "max"'
        _refuse_repeats(examples.units, "unit", "repeated_unit", advice)


def _refuse_repeats(names: Texts | None, field: str, code: Code, advice: str) -> None:
    if not names:
        return

    def faults() -> Iterator[Fault]:
        seen: set[str] = set()
        for row in map(int, _sharing_a_hash(names)):
            if (name := names[row]) in seen:
                yield Fault(("examples", row, field), f"{quote(name)} appears more than once; {advice}")
            elif name is not None:
                seen.add(name)

    found = faults()
    if first := next(found, None):
        raise invalid(chain([first], found), code)


def _sharing_a_hash(names: Texts) -> Array:
    """Finds the rows that may be repeats, without a set of all names, which is large and holds the GIL."""

    def hashes(rows: slice) -> Array:
        return np.fromiter(map(hash, names[rows]), np.int64)

    ordered = np.empty(len(names), np.int64)
    for rows in blocks(len(names), 1):
        ordered[rows] = hashes(rows)
    ordered.sort()
    shared: Array = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(shared):
        return shared
    parts = map(hashes, blocks(len(names), 1))
    return np.flatnonzero(
        np.concatenate([shared.take(shared.searchsorted(p), mode="clip") == p for p in parts])
    )
