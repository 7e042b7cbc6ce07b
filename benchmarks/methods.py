"""The peers' mathematics: calibrate once, then map outputs to a mask of classes or to [lower, upper] rows."""

import math
from collections.abc import Callable
from typing import Any, Self

import crepes
import numpy as np
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from benchmarks.shapes import Shape, Task
from benchmarks.workload import ALPHA, Floats, held_out

Predict = Callable[[Floats], NDArray[Any]]


def calibrated(peer: str, shape: Shape) -> Predict:
    return PEERS[peer][shape.task](*held_out(shape))


def _true_class_scores(probabilities: Floats, labels: NDArray[Any]) -> Floats:
    return np.asarray(1 - probabilities[np.arange(len(labels)), labels])


def _threshold(scores: Floats) -> float:
    return float(np.sort(scores)[math.ceil((len(scores) + 1) * (1 - ALPHA)) - 1])


def _numpy_sets(probabilities: Floats, labels: NDArray[Any]) -> Predict:
    threshold = _threshold(_true_class_scores(probabilities, labels))
    return lambda outputs: 1 - outputs <= threshold


def _numpy_intervals(predictions: Floats, values: Floats) -> Predict:
    margins = np.array([-1, 1]) * _threshold(np.abs(values - predictions))
    return lambda outputs: outputs[:, None] + margins


def _crepes_sets(probabilities: Floats, labels: NDArray[Any]) -> Predict:
    fitted = crepes.ConformalClassifier().fit(_true_class_scores(probabilities, labels))
    return lambda outputs: fitted.predict_set(1 - outputs, confidence=1 - ALPHA, smoothing=False).astype(bool)


def _crepes_intervals(predictions: Floats, values: Floats) -> Predict:
    fitted = crepes.ConformalRegressor().fit(values - predictions)
    return lambda outputs: fitted.predict_int(outputs, confidence=1 - ALPHA)


# MAPIE wants a model to call. These hand back the outputs they are given, so it pays for no model either.
class _GivenProbabilities(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def fit(self, outputs: Floats, _: object = None) -> Self:
        self.classes_ = np.arange(outputs.shape[1])
        return self

    def predict_proba(self, outputs: Floats) -> Floats:
        return outputs

    def predict(self, outputs: Floats) -> NDArray[np.intp]:
        return np.asarray(outputs.argmax(axis=1))


class _GivenPredictions(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def fit(self, outputs: Floats, _: object = None) -> Self:
        self.n_features_in_ = outputs.shape[1]
        return self

    def predict(self, outputs: Floats) -> Floats:
        return outputs[:, 0]


def _mapie_sets(probabilities: Floats, labels: NDArray[Any]) -> Predict:
    fitted = SplitConformalClassifier(_GivenProbabilities().fit(probabilities), confidence_level=1 - ALPHA)
    fitted.conformalize(probabilities, labels)
    return lambda outputs: fitted.predict_set(outputs)[1][:, :, 0]


def _mapie_intervals(predictions: Floats, values: Floats) -> Predict:
    column = predictions[:, None]
    fitted = SplitConformalRegressor(_GivenPredictions().fit(column), confidence_level=1 - ALPHA)
    fitted.conformalize(column, values)
    return lambda outputs: fitted.predict_interval(outputs[:, None])[1][:, :, 0]


PEERS: dict[str, dict[Task, Callable[[Floats, NDArray[Any]], Predict]]] = {
    "numpy": {"classification": _numpy_sets, "regression": _numpy_intervals},
    "crepes": {"classification": _crepes_sets, "regression": _crepes_intervals},
    "mapie": {"classification": _mapie_sets, "regression": _mapie_intervals},
}
