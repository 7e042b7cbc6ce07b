"""What to do about an empty or oversized answer. A policy names an action and never alters the answer."""

import math
from functools import cached_property
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from app.conformal.batch import Array
from app.conformal.procedures.base import Answers
from app.conformal.scores import Score

# Records hold positions in these two lists, so they may only grow at the end.
Condition = Literal["ok", "empty", "oversized"]
Action = Literal["accept", "abstain", "review", "best_guess"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)
ACTIONS: tuple[Action, ...] = get_args(Action)
EMPTY, OVERSIZED = CONDITIONS.index("empty"), CONDITIONS.index("oversized")
# However many classes there are, a longer list than this is seldom an answer that anyone can act on.
LARGEST_DEFAULT_SIZE = 10


class Policy(BaseModel):
    """A limit of null means none. Left out, `max_size` is half of the classes, rounded up, and at most 10.

    For `multilabel` it is null.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    on_empty: Action = "abstain"
    max_size: Annotated[int, Field(ge=1, le=2**31)] | None = None
    max_width: Annotated[float, Field(ge=0)] | None = None
    on_oversized: Action = "abstain"

    def spelt_out(self, score: Score, classes: int) -> "Policy":
        if "max_size" in self.model_fields_set or score.task != "classification":
            return self
        max_size = min(math.ceil(classes / 2), LARGEST_DEFAULT_SIZE)
        return Policy.model_validate(self.model_dump() | {"max_size": max_size})

    def misfits(self, score: Score) -> dict[str, str]:
        """Returns the fields that cannot apply to this score's answers, each with the reason."""
        found = {}
        if score.task == "regression" and self.max_size is not None:
            found["max_size"] = "counts classes, but this calibration gives intervals; use max_width"
        if score.task != "regression" and self.max_width is not None:
            found["max_width"] = "is for intervals, but this calibration gives sets; use max_size"
        if score.one_sided and self.max_width is not None:
            found["max_width"] = f"cannot apply to {score.name}, whose intervals have one end only"
        if score.task == "regression" and "prediction" not in score.reads:
            for field in ("on_empty", "on_oversized"):
                if getattr(self, field) == "best_guess":
                    found[field] = f"cannot be best_guess, since {score.name} has no point prediction"
        return found

    @property
    def actions(self) -> tuple[Action, ...]:
        """The action for each of CONDITIONS, in that order."""
        return "accept", self.on_empty, self.on_oversized

    @cached_property
    def _actions(self) -> Array:
        return np.array([ACTIONS.index(action) for action in self.actions])

    def judge(self, answers: Answers) -> tuple[Array, Array]:
        """Returns each answer's condition and action, as (items,) positions in CONDITIONS and ACTIONS."""
        oversized = answers.threshold == np.inf
        limit = self.max_width if self.max_size is None else self.max_size
        if limit is not None:
            oversized |= answers.size > limit
        conditions = oversized * OVERSIZED
        conditions[answers.empty] = EMPTY
        return conditions, self._actions[conditions]
