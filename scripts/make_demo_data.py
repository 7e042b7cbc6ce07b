"""Rebuild the CSV files of app/demo: two models' outputs on rows that they were not trained on.

The data sets are scikit-learn's copies; app/demo/models.py credits them. The `test` extra installs all
that this needs.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import LogisticRegression, QuantileRegressor

FOLDER = Path(__file__).resolve().parents[1] / "app" / "demo"


def split(rows: int, **sizes: int) -> tuple[np.ndarray, pd.Series]:
    """The training rows, and the part of each other row. Shuffled, so that the parts are exchangeable."""
    order = np.random.default_rng(0).permutation(rows)
    parts = pd.Series(np.repeat(list(sizes), list(sizes.values())), order[: sum(sizes.values())])
    return parts.index[parts == "train"].to_numpy(), parts[~parts.isin(["train", "unused"])]


def digits() -> pd.DataFrame:
    pixels, labels = load_digits(return_X_y=True)
    # Few to train on: a model that is never unsure would make every set a single class.
    train, parts = split(len(labels), train=150, development=300, unused=347, calibration=500, service=500)
    model = LogisticRegression(max_iter=1000).fit(pixels[train] / 16, labels[train])
    held = parts.index
    table = pd.DataFrame({"id": [f"image-{row}" for row in held], "part": parts, "label": labels[held]})
    table[[f"p_{digit}" for digit in model.classes_]] = model.predict_proba(pixels[held] / 16).round(5)
    table["pixels"] = ["".join(map(str, ink)) for ink in np.minimum(pixels[held] // 4, 3).astype(int)]
    return table


def diabetes() -> pd.DataFrame:
    features, labels = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    train, parts = split(len(labels), train=142, calibration=150, service=150)
    held, inputs = parts.index, features[["bmi", "bp", "s5"]]
    table = pd.DataFrame({"id": [f"patient-{row}" for row in held], "part": parts, "label": labels[held]})
    for end, quantile in (("lower", 0.05), ("upper", 0.95)):
        model = QuantileRegressor(quantile=quantile, alpha=0).fit(inputs.loc[train], labels[train])
        table[end] = model.predict(inputs.loc[held]).round(2)
    return table.join(features[["age", "bmi", "bp"]])


if __name__ == "__main__":
    for make in (digits, diabetes):
        target = FOLDER / f"{make.__name__}.csv"
        make().to_csv(target, index=False, float_format="%g", lineterminator="\n")
        print(f"Wrote {target}")
