"""What to do about an empty or oversized answer. A policy names an action and never alters the answer."""

import math
from functools import cached_property
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from app.conformal.batch import Array, Batch, Bools
from app.conformal.procedures.base import Answers, Procedure
from app.conformal.scores import Score

# Records hold positions in these two lists, so they may only grow at the end.
Condition = Literal["ok", "empty", "oversized"]
Action = Literal["accept", "abstain", "review", "best_guess"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)
ACTIONS: tuple[Action, ...] = get_args(Action)
EMPTY, OVERSIZED = CONDITIONS.index("empty"), CONDITIONS.index("oversized")
ACCEPT, REVIEW = ACTIONS.index("accept"), ACTIONS.index("review")
# However many classes there are, a longer list than this is seldom an answer that anyone can act on.
LARGEST_DEFAULT_SIZE = 10


class Policy(BaseModel):
    """A limit of null means none. Left out, `max_size` is half of the classes, rounded up, and at most 10.

    For `candidates` it is 10, and for `multilabel` null.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    on_empty: Action = "abstain"
    max_size: Annotated[int, Field(ge=1, le=2**31)] | None = None
    max_width: Annotated[float, Field(ge=0)] | None = None
    on_oversized: Action = "abstain"
    spot_check: Annotated[float, Field(ge=0, le=1, exclude_if=lambda share: not share)] = 0.0
    """The share of accepted answers that also join the review queue."""

    def spelt_out(self, score: Score, classes: int) -> "Policy":
        if "max_size" in self.model_fields_set or score.task not in ("classification", "candidates"):
            return self
        max_size = min(math.ceil(classes / 2) or LARGEST_DEFAULT_SIZE, LARGEST_DEFAULT_SIZE)
        return Policy.model_validate(self.model_dump() | {"max_size": max_size})

    def misfits(self, procedure: Procedure) -> dict[str, str]:
        """Returns the fields that cannot apply to a procedure's answers, each with the reason."""
        found, score = {}, procedure.score
        if self.on_empty == "accept" and not procedure.promises_every_answer:
            found["on_empty"] = (
                "cannot be accept, since the bound on the error holds only for what the threshold accepts"
            )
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

    @property
    def draws(self) -> tuple[str, ...]:
        """The random draws that the policy needs for each item."""
        return ("spot_check",) if self.spot_check else ()

    def spot_checks(self, items: Batch, actions: Array) -> Bools | None:
        """Says which answers are checked, as (items,); None if the policy checks none."""
        return (actions == ACCEPT) & (items.draw("spot_check") < self.spot_check) if self.spot_check else None

    @cached_property
    def _actions(self) -> Array:
        return np.array([ACTIONS.index(action) for action in self.actions])

    def judge(self, answers: Answers) -> tuple[Array, Array]:
        """Returns each answer's condition and action, as (items,) positions in CONDITIONS and ACTIONS."""
        oversized = answers.unbounded
        limit = self.max_width if self.max_size is None else self.max_size
        if limit is not None:
            oversized = oversized | (answers.size > limit)
        conditions = oversized * OVERSIZED
        conditions[answers.empty] = EMPTY
        return conditions, self._actions[conditions]
