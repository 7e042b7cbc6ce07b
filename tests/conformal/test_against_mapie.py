"""Where MAPIE defines the same method, the answers agree. Its models here pass stored outputs through."""

import numpy as np
import pytest
from mapie.classification import SplitConformalClassifier
from mapie.conformity_scores import AbsoluteConformityScore, GammaConformityScore
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import QuantileRegressor

from tests.conformal.methods import calibrate, named, simulate
from tests.support.methods import CLASSES

# With this size and level, MAPIE's quantile functions land on the k-th score.
N, ALPHA = 100, 0.25


class Probabilities(ClassifierMixin, BaseEstimator):
    def fit(self, outputs=None, labels=None):
        self.classes_ = np.arange(CLASSES)
        return self

    def predict_proba(self, outputs):
        return outputs

    def predict(self, outputs):
        return outputs.argmax(axis=1)


def linear(*coefficients):
    model = QuantileRegressor()
    model.coef_, model.intercept_, model.n_features_in_ = np.array(coefficients), 0.0, len(coefficients)
    return model


def both(name, reference):
    """Our regions for some items, and those items, with the reference calibrated on the same examples."""
    rng = np.random.default_rng(0)
    examples, items = simulate(name, rng, N), simulate(name, rng, 200)
    if name == "relative_residual":
        examples.labels = np.abs(examples.labels)  # MAPIE refuses others.
    reference.conformalize(examples.outputs, examples.labels)
    return calibrate(named(name), examples, ALPHA).answer(items).regions, items.outputs


def test_lac():
    reference = SplitConformalClassifier(Probabilities().fit(), 1 - ALPHA, "lac")
    found, items = both("lac", reference)
    np.testing.assert_array_equal(found, reference.predict_set(items)[1][..., 0])


@pytest.mark.parametrize(
    ("name", "score"),
    [("absolute_residual", AbsoluteConformityScore), ("relative_residual", GammaConformityScore)],
)
def test_residuals(name, score):
    reference = SplitConformalRegressor(linear(1.0), 1 - ALPHA, score(sym=True))
    found, items = both(name, reference)
    np.testing.assert_allclose(found[:, :2], reference.predict_interval(items)[1][..., 0], atol=1e-12)


def test_cqr():
    models = [linear(1.0, 0.0), linear(0.0, 1.0), linear(0.5, 0.5)]
    reference = ConformalizedQuantileRegressor(models, 1 - ALPHA, prefit=True)
    found, items = both("cqr", reference)
    expected = reference.predict_interval(items, symmetric_correction=True)[1][..., 0]
    np.testing.assert_allclose(found[:, :2], expected, atol=1e-12)
