"""A fast wrong answer counts for nothing. Every server is held to the NumPy peer's, and so to the others'."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.load import BenchmarkError
from benchmarks.shapes import Shape
from benchmarks.workload import class_names


def check_reply(
    shape: Shape, predictions: list[dict[str, Any]], ids: list[str | None], expected: NDArray[Any] | None
) -> None:
    """With `expected` None, as under a score that the peers lack, only the number of items and their ids."""
    if [prediction["item_id"] for prediction in predictions] != ids:
        raise BenchmarkError("A reply does not hold the items that were sent, in their order.")
    if expected is None:
        return
    classes = np.array(class_names(shape))
    for prediction, row in zip(predictions, expected, strict=True):
        if shape.task == "classification":
            wanted = classes[row].tolist()
            right = prediction["set"] == wanted
        else:
            # The wrappers' ends are not nested. Coverset moves an inexact end outward by a rounding error.
            ends, wanted = prediction.get("interval", prediction), row.tolist()
            right = np.allclose([ends["lower"], ends["upper"]], wanted, rtol=1e-12, atol=0)
        if not right:
            raise BenchmarkError(f"Expected {wanted}, but the reply has {prediction}.")
