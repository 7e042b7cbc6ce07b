"""Calibrating and answering on plain arrays, with no service in between."""

from fractions import Fraction

import numpy as np
from pydantic import TypeAdapter

from app.conformal.batch import Batch, draw_type
from app.conformal.procedures.kinds import choose
from app.conformal.procedures.rule import Rule
from app.conformal.scores import AnyScore
from tests.support.methods import columns, score_field

_SCORE = TypeAdapter(AnyScore)


def batch(outputs, labels=None):
    outputs = np.asarray(outputs, np.float64).reshape(len(outputs), -1)
    return Batch(outputs, None if labels is None else np.asarray(labels))


def named(score, **parameters):
    return _SCORE.validate_python(score_field(score) | parameters)


def calibrate(score, examples, alpha, rule=Rule, **options):
    if "confidence" in options:
        options["confidence"] = Fraction(str(options["confidence"]))
    chosen = rule(Fraction(str(alpha)), multilabel=score.task == "multilabel", **options)
    return choose(score, chosen).fit(score.sample(examples), examples.outputs.shape[1])


def simulate(score, rng, n, tied=False, rows_per_unit=1):
    """Rows with every column that a rule can ask for, and seeded draws."""
    data = batch(*columns(score, rng, n, tied))
    data.groups = rng.choice(["a", "b"], n).tolist()
    data.units = [str(row // rows_per_unit) for row in range(n)]
    data.weights = rng.uniform(0.5, 2, n)
    data.draws = np.empty(n, draw_type(("own_mass", "tie", "sampled")))
    data.draws["own_mass"], data.draws["tie"] = rng.random((2, n))
    chosen = rng.integers(rows_per_unit, size=n // rows_per_unit).repeat(rows_per_unit)
    data.draws["sampled"] = np.arange(n) % rows_per_unit == chosen
    return data


def coverage(method, examples):
    return method.score.covered(method.answer(examples).regions, examples.labels).mean()


def draw_classes(rng, n, classes=5):
    """An overconfident classifier: labels follow a flatter law than its outputs claim."""
    outputs = rng.dirichlet(np.ones(classes), n)
    return batch(outputs, (np.log(outputs) / 2 + rng.gumbel(size=outputs.shape)).argmax(axis=1))


def draw_numbers(rng, n):
    """A biased regressor whose errors are heavy-tailed and grow with the prediction."""
    predictions = rng.uniform(1, 100, n)
    return batch(predictions, predictions + 1 + rng.standard_t(3, n) * predictions / 10)
