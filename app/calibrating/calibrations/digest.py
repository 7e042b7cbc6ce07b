"""The identity of a calibration's content, whatever form it was sent in.

Stored calibrations are found by this digest, so the encoding must not change. A new option or column
stays out of it for as long as it is left at its default.
"""

import hashlib

import msgspec
import numpy as np

from app.calibrating.calibrations.schemas import Recipe
from app.conformal.batch import Batch, blocks
from app.inputs.classes import Classes

_encode = msgspec.json.Encoder(order="sorted").encode
_TEXT_ROWS = 65_536


def digest(recipe: Recipe, classes: Classes | None, examples: Batch) -> str:
    settings = recipe.model_dump(include=set(Recipe.model_fields), exclude_defaults=True)
    settings["score"] |= {"name": recipe.score.name, "version": recipe.score.version}
    state = hashlib.sha256(_encode(["calibration", 1, settings, classes and classes.names, len(examples)]))
    for name, numbers in [
        ("outputs", examples.outputs),
        ("labels", examples.labels),
        ("weights", examples.weights),
    ]:
        if numbers is not None:
            state.update(name.encode())
            for rows in blocks(len(numbers), numbers[0].size):
                # Adding zero widens to float64, and makes -0.0 and 0.0 the same number.
                state.update(np.add(numbers[rows], 0.0, dtype="<f8", order="C").data)
    for name, texts in [("ids", examples.ids), ("groups", examples.groups), ("units", examples.units)]:
        for start in range(0, len(texts or ()), _TEXT_ROWS):
            state.update(_encode([name, (texts or [])[start : start + _TEXT_ROWS]]))
    return f"sha256:{state.hexdigest()}"
