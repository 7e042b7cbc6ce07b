"""The tensors that a predictor can give, for its metadata and its replies alike."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from app.conformal.batch import Array
from app.conformal.policy import ACTIONS, CONDITIONS, EMPTY
from app.inputs.layout import Layout
from app.inputs.spelling import text_of
from app.serving.predictions.answered import AnsweredItems
from app.serving.predictors.predictor import Revision
from app.storage.packing import to_json

_CONDITIONS, _ACTIONS = np.array(CONDITIONS, object), np.array(ACTIONS, object)


class Output(NamedTuple):
    datatype: str
    row_shape: tuple[int, ...]
    make: Callable[[AnsweredItems, Sequence[str]], Array]
    """Takes the answers and their ids."""


def outputs_of(layout: Layout, extra_alphas: int = 0) -> dict[str, Output]:
    """Gives every output that may be asked for."""
    if layout.score.task == "regression":
        regions = {
            name: Output("FP64", (), partial(_end, end)) for end, name in enumerate(("lower", "upper"))
        }
        regions["closed"] = Output("BOOL", (), lambda answered, _: answered.regions[:, 2] != 0)
    elif layout.classes:
        regions = {"set": Output("BOOL", (layout.width,), lambda answered, _: answered.regions)}
    else:
        regions = {"set": Output("BYTES", (), lambda answered, _: _texts(*map(to_json, answered.sets()[0])))}
    found = regions | {
        "condition": Output("BYTES", (), lambda answered, _: _CONDITIONS[answered.verdicts["condition"]]),
        "action": Output("BYTES", (), lambda answered, _: _ACTIONS[answered.verdicts["action"]]),
        "id": Output("BYTES", (), lambda _, ids: _texts(*ids)),
        "item_id": Output("BYTES", (), _item_ids),
        "best_guess": Output("FP64" if "lower" in regions else "BYTES", (), _best_guesses),
        "spot_check": Output("BOOL", (), _spot_checks),
    }
    for name, region in regions.items():
        shape = (extra_alphas, *region.row_shape)
        found[f"{name}_by_alpha"] = Output(region.datatype, shape, partial(_by_alpha, region))
    if layout.classes:
        found["p_values"] = Output(
            "FP64",
            (layout.width,),
            lambda answered, _: answered.calibration.procedure.p_values(answered.items),
        )
    return found


def usual_outputs(revision: Revision, layout: Layout) -> list[str]:
    """Names the outputs of a request that asks for none: all that are needed to read the answers rightly."""
    regions = ["set"]
    if layout.score.task == "regression":
        regions = ["lower", "upper", *["closed"] * layout.procedure.splits_ties]
    return [
        *regions,
        *("condition", "action", "id"),
        *["best_guess"] * ("best_guess" in revision.policy.actions),
        *["spot_check"] * bool(revision.policy.spot_check),
        *(f"{name}_by_alpha" for name in regions if revision.extra_alphas),
    ]


def _texts(*texts: str) -> Array:
    return np.array(texts, object)


def _end(end: int, answered: AnsweredItems, _: Sequence[str]) -> Array:
    """An empty interval runs from infinity down to minus infinity, so that it holds no number."""
    return np.where(answered.verdicts["condition"] == EMPTY, (np.inf, -np.inf)[end], answered.regions[:, end])


def _item_ids(answered: AnsweredItems, ids: Sequence[str]) -> Array:
    return _texts(*(item_id or "" for item_id in answered.items.ids or [""] * len(ids)))


def _spot_checks(answered: AnsweredItems, ids: Sequence[str]) -> Array:
    return np.zeros(len(ids), bool) if answered.spot_checks is None else answered.spot_checks


def _best_guesses(answered: AnsweredItems, ids: Sequence[str]) -> Array:
    is_number = answered.calibration.layout.score.task == "regression"
    guesses = np.full(len(ids), np.nan) if is_number else np.full(len(ids), "", object)
    for row, guess in answered.best_guesses():
        guesses[row] = guess if is_number else "" if guess is None else text_of(guess)
    return guesses


def _by_alpha(region: Output, answered: AnsweredItems, ids: Sequence[str]) -> Array:
    levels = [region.make(level, ids) for level in answered.other_answers()]
    return np.stack(levels, axis=1) if levels else region.make(answered, ids)[:, None][:, :0]
