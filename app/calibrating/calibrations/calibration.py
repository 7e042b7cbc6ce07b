"""A stored calibration, as the rest of the service uses it."""

from dataclasses import asdict, dataclass
from typing import Any, Self, cast

import msgspec
import sqlalchemy as sa

from app.calibrating.calibrations.schemas import (
    CalibrationView,
    CutoffView,
    Findings,
    Options,
    Recipe,
    Stratum,
)
from app.conformal.diagnostics import number
from app.conformal.procedures.guarantee import spread
from app.conformal.procedures.method import Method
from app.conformal.procedures.rule import Rule
from app.conformal.thresholds import Cutoff
from app.inputs import documents
from app.inputs.classes import Classes
from app.inputs.layout import Layout
from app.inputs.spelling import Spellings
from app.storage.packing import from_json, to_json


@dataclass(frozen=True)
class Calibration:
    key: int
    id: str
    description: str | None
    examples: int
    recipe: Recipe
    layout: Layout
    """Of the items that it answers."""
    method: Method

    @classmethod
    def from_row(cls, row: sa.Row[Any]) -> Self:
        recipe, found = unpack_recipe(row.recipe)
        names = recipe.classes or found
        classes = Classes(names, declared=found is None) if names else None
        # Not strict, so that "Infinity" reads as a float.
        cutoffs = msgspec.json.decode(row.cutoffs, type=list[Cutoff], strict=False)
        groups = [part["name"] for part in from_json(row.findings)["diagnostics"]["by_group"]]
        groups += [cutoff.group for cutoff in cutoffs if cutoff.group is not None]
        layout = Layout(recipe.score, recipe.rule, classes, labelled=False, groups=Spellings(groups))
        method = Method(recipe.score, recipe.rule, cutoffs)
        return cls(row.key, row.id, row.description, row.examples, recipe, layout, method)

    @property
    def class_names(self) -> list[Any]:
        return self.layout.class_names

    def options(self) -> Options:
        return cast(Options, self.recipe.model_dump(include=set(Options.__annotations__)))

    def overall(self) -> CutoffView:
        rule, cutoffs = self.recipe.rule, self.method.cutoffs
        if not (rule.condition_on or rule.weighted):
            return view_cutoff(rule, cutoffs[0])
        n = sum(cutoff.n for cutoff in cutoffs) if cutoffs else self.examples
        return {"n": n, "k": None, "threshold": None, "tied_at_threshold": None, "tie_tolerance": None}

    def strata(self) -> list[Stratum] | None:
        rule, cutoffs = self.recipe.rule, self.method.cutoffs
        if not rule.condition_on:
            return None
        names: list[Any] = self.class_names if rule.condition_on == "class" else [c.group for c in cutoffs]
        return [
            {"name": name, **view_cutoff(rule, cutoff), **spread(rule, cutoff)}
            for name, cutoff in zip(names, cutoffs, strict=True)
        ]


def pack_recipe(recipe: Recipe, classes: Classes | None) -> str:
    fields = recipe.model_dump(include=set(Recipe.model_fields))
    if classes and not classes.declared:
        fields["found_classes"] = classes.names
    return to_json(fields)


def unpack_recipe(packed: str) -> tuple[Recipe, list[Any] | None]:
    """The recipe, and the classes that its examples named if it declared none."""
    fields = documents.value(packed.encode(), "recipe")
    found = fields.pop("found_classes", None)
    return Recipe.model_validate(fields), found


def pack_cutoffs(cutoffs: list[Cutoff]) -> str:
    return to_json([asdict(cutoff) | {"threshold": number(cutoff.threshold)} for cutoff in cutoffs])


def view_cutoff(rule: Rule, cutoff: Cutoff) -> CutoffView:
    found: CutoffView = {
        "n": cutoff.n,
        "k": cutoff.k,
        "threshold": number(cutoff.threshold),
        "tied_at_threshold": cutoff.tied,
        "tie_tolerance": cutoff.tolerance,
    }
    if rule.tie_rule == "randomized":
        found["threshold_draw"] = cutoff.draw
    return found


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
        **calibration.options(),
        "example_count": calibration.examples,
        **calibration.overall(),
        "strata": calibration.strata(),
        **findings,
        "digest": row.digest,
    }
