"""A stored calibration, as the rest of the service uses it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import msgspec
import sqlalchemy as sa

from app.calibrating.calibrations.recipe import Recipe, unpack_recipe
from app.calibrating.calibrations.schemas import CalibrationView, Findings, Options
from app.conformal.diagnostics import number, single_class
from app.conformal.procedures.adaptive import Adaptive
from app.conformal.procedures.base import Procedure
from app.conformal.thresholds import Cutoff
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
    """What the items that this calibration answers must hold."""
    procedure: Procedure
    others: Sequence[Procedure] = ()
    """As a revision serves it: the procedures of its extra alphas."""
    adjustment: int | None = None
    """As an adaptive revision serves it: the number of the adjustment that set its thresholds, or 0."""

    @classmethod
    def from_row(cls, row: sa.Row[Any]) -> Self:
        recipe = unpack_recipe(row.recipe)
        names = recipe.classes or recipe.found_classes
        classes = Classes(names, declared=recipe.found_classes is None) if names else None
        # Decoding is not strict, so that "Infinity" reads as a float.
        cutoffs = msgspec.json.decode(row.cutoffs, type=list[Cutoff], strict=False)
        groups = [part["name"] for part in from_json(row.findings)["diagnostics"]["by_group"]]
        groups += [cutoff.group for cutoff in cutoffs if cutoff.group is not None]
        procedure = recipe.procedure(cutoffs, classes)
        layout = Layout(recipe.score, procedure, classes, labelled=False, groups=Spellings(groups))
        return cls(row.key, row.id, row.description, row.examples, recipe, layout, procedure)

    @property
    def class_names(self) -> list[Any]:
        return self.layout.class_names

    def under(self, adapt: bool) -> Self:
        """Describes the calibration under a revision. An adaptive one's thresholds are not here."""
        return self._adapting if adapt else self

    @cached_property
    def _adapting(self) -> Self:
        return replace(self, procedure=Adaptive(self.procedure))

    def options(self) -> Options:
        return cast(Options, {name: getattr(self.recipe, name) for name in Options.__annotations__})


def pack_cutoffs(cutoffs: list[Cutoff]) -> str:
    def spelt(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {name: number(value) if name == "threshold" else value for name, value in fields}

    return to_json([asdict(cutoff, dict_factory=spelt) for cutoff in cutoffs])


def view(row: sa.Row[Any]) -> CalibrationView:
    calibration = Calibration.from_row(row)
    recipe, procedure = calibration.recipe, calibration.procedure
    findings: Findings = from_json(row.findings)
    if recipe.score.names_one_label:
        findings["diagnostics"]["single_class"] = single_class(findings["diagnostics"]["by_size"])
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
        **procedure.overall(calibration.examples),
        "strata": procedure.strata(calibration.class_names),
        "accepted": procedure.accepted(),
        **findings,
        "digest": row.digest,
    }
