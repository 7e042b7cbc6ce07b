"""A stored calibration, as the rest of the service uses it."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import msgspec
import sqlalchemy as sa

from app.calibrations.schemas import CalibrationView, CutoffView, Findings, Recipe
from app.conformal.diagnostics import number
from app.conformal.method import Method
from app.conformal.thresholds import Cutoff
from app.db.packing import from_json, to_json
from app.inputs import documents
from app.inputs.classes import Classes
from app.inputs.layout import Layout


@dataclass(frozen=True)
class Calibration:
    key: int
    id: str
    examples: int
    recipe: Recipe
    layout: Layout
    """Of the items that it answers."""
    method: Method

    @classmethod
    def from_row(cls, row: sa.Row[Any]) -> Self:
        fields = documents.values(documents.members(row.recipe.encode()))
        found = fields.pop("found_classes", None)
        recipe = Recipe.model_validate(fields)
        names = recipe.classes or found
        classes = Classes(names, declared=found is None) if names else None
        # Not strict, so that "Infinity" reads as a float.
        cutoff = msgspec.json.decode(row.cutoffs, type=Cutoff, strict=False)
        layout = Layout(recipe.score, classes, labelled=False)
        return cls(row.key, row.id, row.examples, recipe, layout, Method(recipe.score, cutoff))

    @property
    def class_names(self) -> list[Any]:
        return self.layout.classes.names if self.layout.classes else []


def pack_recipe(recipe: Recipe, classes: Classes | None) -> str:
    fields = recipe.model_dump(include=set(Recipe.model_fields))
    if classes and not classes.declared:
        fields["found_classes"] = classes.names
    return to_json(fields)


def pack_cutoff(cutoff: Cutoff) -> str:
    return to_json(asdict(cutoff) | {"threshold": number(cutoff.threshold)})


def view_cutoff(cutoff: Cutoff) -> CutoffView:
    return {
        "n": cutoff.n,
        "k": cutoff.k,
        "threshold": number(cutoff.threshold),
        "tied_at_threshold": cutoff.tied,
        "tie_tolerance": cutoff.tolerance,
    }


def view(row: sa.Row[Any]) -> CalibrationView:
    calibration = Calibration.from_row(row)
    recipe = calibration.recipe
    findings: Findings = from_json(row.findings)
    return {
        "id": row.id,
        "created_at": row.created_at,
        "created_by": row.created_by,
        "description": row.description,
        "task": recipe.score.task,
        "model_version": recipe.model_version,
        "score": recipe.score.model_dump(),
        "alpha": recipe.alpha,
        "classes": calibration.class_names or None,
        "classes_declared": recipe.classes is not None,
        "tie_rule": "inclusive",
        **view_cutoff(calibration.method.cutoff),
        **findings,
        "digest": row.digest,
    }
