"""Calibrating and answering on plain arrays, with no service in between."""

from fractions import Fraction

import numpy as np

from app.conformal.batch import Batch
from app.conformal.method import Method, score_examples
from app.conformal.thresholds import Rule, fit


def batch(outputs, labels=None):
    outputs = np.asarray(outputs, np.float64).reshape(len(outputs), -1)
    return Batch(outputs, None if labels is None else np.asarray(labels))


def calibrate(score, examples, alpha):
    return Method(score, fit(Rule(Fraction(str(alpha))), score_examples(score, examples)))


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
