"""Rebuild app/demo/digits.csv: a classifier's probabilities for digits it was not trained on.

The images are scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository). Needs scikit-learn, which the `test` extra installs.
"""

import csv
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

TARGET = Path(__file__).resolve().parents[1] / "app" / "demo" / "digits.csv"
# Few on purpose: a model that is never unsure would make every set a single class.
TRAINING_IMAGES = 150
HELD_OUT_IMAGES = 1000


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    pixels = pixels / 16
    # Shuffled, so that any two slices of the file are exchangeable.
    order = np.random.default_rng(0).permutation(len(labels))
    train, held_out = order[:TRAINING_IMAGES], order[-HELD_OUT_IMAGES:]
    model = LogisticRegression(max_iter=1000).fit(pixels[train], labels[train])

    with TARGET.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["id", "label", *(f"p_{digit}" for digit in model.classes_)])
        for index, row in zip(held_out, model.predict_proba(pixels[held_out]), strict=True):
            table.writerow([f"image-{index}", labels[index], *(f"{p:.5f}" for p in row)])
    print(f"Wrote {TARGET}; held-out accuracy {model.score(pixels[held_out], labels[held_out]):.1%}")


if __name__ == "__main__":
    main()
