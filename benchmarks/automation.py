# mypy: allow-untyped-calls
"""The share automated at a bounded error, beside MAPIE's risk control: `python -m benchmarks.automation`."""

import warnings
from fractions import Fraction
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from mapie.risk_control import BinaryClassificationController
from scipy.special import softmax

from app.conformal.batch import Array, Batch, Bools
from app.conformal.procedures.kinds import choose
from app.conformal.procedures.rule import Rule
from app.conformal.scores.classes import Lac
from app.conformal.thresholds import Sample
from benchmarks import report

ROWS, CLASSES, SPLITS, CONFIDENCE = 55_000, 10, 60, "0.95"
# By name: how far the true class stands out from the noise, and the factor by which the model overstates it.
MODELS = {"good": (3.0, 1), "better": (3.5, 1), "overconfident": (3.0, 4)}


def _simulated(signal: float, boldness: float) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=ROWS)
    evidence = rng.normal(size=(ROWS, CLASSES)) + signal * np.eye(CLASSES)[labels]
    return softmax(boldness * signal * evidence, axis=1), labels


def _coverset(examples: Array, labels: Array, items: Array, alpha: str) -> Bools:
    rule = Rule(Fraction(alpha), confidence=Fraction(CONFIDENCE), control="accepted_error")
    batch, score = Batch(examples, labels), Lac()
    cutoffs = choose(score, rule).fit_cutoffs(Sample(*score.of_labels(batch), 0, batch), examples.shape[1])
    return ~choose(score, rule, cutoffs).answer(Batch(items)).empty


def _mapie(examples: Array, labels: Array, items: Array, alpha: str) -> Bools:
    """Controls the precision of "the top class is right", with the top probability as its chance."""
    controller = BinaryClassificationController(
        lambda rows: np.stack([1 - rows.max(axis=1), rows.max(axis=1)], axis=1),
        "precision",
        float(1 - Fraction(alpha)),
        float(CONFIDENCE),
    )
    with warnings.catch_warnings(action="ignore"):
        controller.calibrate(examples, (examples.argmax(axis=1) == labels).astype(int))
    if controller.best_predict_param is None:
        return np.zeros(len(items), bool)
    return np.asarray(controller.predict(items), bool)


def _compare(outputs: Array, labels: Array, n: int, alpha: str) -> list[str]:
    """Gives each method's mean share accepted of the other rows, and how often their error passed alpha."""
    rng, is_wrong = np.random.default_rng(n), outputs.argmax(axis=1) != labels
    found = np.zeros((2, 2))
    for _ in range(SPLITS):
        examples, items = np.split(rng.permutation(len(labels)), [n])
        for totals, method in zip(found, (_coverset, _mapie), strict=True):
            accepted = method(outputs[examples], labels[examples], outputs[items], alpha)
            totals += accepted.mean(), is_wrong[items][accepted].sum() > float(alpha) * accepted.sum()
    return [f"{share / SPLITS:.1%} ({broken:.0f})" for share, broken in found]


def main(
    file: Annotated[Path | None, typer.Option(help="An .npz with `probabilities` and `label`.")] = None,
    alpha: str = "0.02",
) -> None:
    models = {name: _simulated(*settings) for name, settings in MODELS.items()}
    if file:
        arrays = np.load(file)
        models = {file.stem: (arrays["probabilities"].astype(np.float64), arrays["label"])}
    typer.echo(report.line(["model", "accuracy", "examples", "Coverset", "MAPIE"]))
    for name, (outputs, labels) in models.items():
        accuracy = f"{(outputs.argmax(axis=1) == labels).mean():.0%}"
        for n in (1000, 5000):
            typer.echo(report.line([name, accuracy, f"{n:,}", *_compare(outputs, labels, n, alpha)]))


if __name__ == "__main__":
    typer.run(main)
