"""Labelled rows in time order, whose model gets worse after the first hundred."""

import numpy as np

from tests.support.data import PETS, classification, regression


def drifting(score, count, **fields):
    """Numbers have one decimal place, so many of them tie but for rounding. A third group comes late."""
    rng, late = np.random.default_rng(0), np.arange(count) >= 100
    groups = [f"g{at % (3 if at > 200 else 2)}" for at in range(count)]
    if score == "lac":
        outputs = rng.dirichlet([0.4] * 3, count)
        picked = (np.log(outputs) * np.where(late, 0.3, 2)[:, None] + rng.gumbel(size=outputs.shape)).argmax(
            axis=1
        )
        rows = [
            {"probabilities": p, "label": PETS[at]} for p, at in zip(outputs.tolist(), picked, strict=True)
        ]
    else:
        forecasts = rng.uniform(3, 6, count).round(1)
        values = (forecasts + rng.normal(size=count) * np.where(late, 2, 0.5)).round(1)
        rows = [
            {"prediction": p, "label": y} for p, y in zip(forecasts.tolist(), values.tolist(), strict=True)
        ]
    examples = [row | {"group": group} for row, group in zip(rows, groups, strict=True)]
    return (classification if score == "lac" else regression)(examples, score=score, alpha=0.1, **fields)
