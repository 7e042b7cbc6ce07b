"""The wrappers give MAPIE's sets and intervals, in MAPIE's shapes."""

import pickle

import numpy as np
import pytest
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor
from sklearn import datasets, linear_model

from coverset_client import CoversetWarning
from coverset_client.sklearn import ConformalClassifier, ConformalRegressor
from tests.support.data import unique

pytestmark = pytest.mark.filterwarnings("ignore::coverset_client.CoversetWarning")


def thirds(X, y):
    return [(X[part::3][:199], y[part::3][:199]) for part in range(3)]


@pytest.mark.parametrize(
    "names", [[0, 1, 2], ["b", "a", "id"], [3.0, 1.0, 2.0], [True, False, False]], ids=str
)
def test_a_classifier_agrees_with_mapie(client, names):
    X, y = datasets.make_classification(600, n_classes=3, n_informative=3, random_state=0)
    fit, held, (new, _) = thirds(X, np.array(names)[y])
    model = linear_model.LogisticRegression().fit(*fit)
    ours = ConformalClassifier(model, unique("name"), model_version="m", alpha=0.1, client=client)
    points, sets = ours.calibrate(*held, publish={"extra_alphas": [0.2]}).predict_set(new)

    scores = np.sort(
        1 - model.predict_proba(held[0])[np.arange(199), np.searchsorted(model.classes_, held[1])]
    )
    np.testing.assert_array_equal(sets, 1 - model.predict_proba(new)[:, :, None] <= scores[[179, 159]])
    theirs = SplitConformalClassifier(model, [0.9, 0.8]).conformalize(*held).predict_set(new)
    np.testing.assert_array_equal(points, theirs[0])
    assert sets.shape == theirs[1].shape
    assert (sets == theirs[1]).mean() > 0.98


def test_the_sets_follow_the_estimators_classes_whatever_order_the_calibration_has(client):
    fit, held, (new, _) = thirds(*datasets.load_iris(return_X_y=True))
    model = linear_model.LogisticRegression(max_iter=1000).fit(*fit)
    plain, turned = (
        ConformalClassifier(model, unique("name"), model_version="m", client=client).calibrate(
            *held, **fields
        )
        for fields in ({}, {"classes": [2, 0, 1]})
    )
    np.testing.assert_array_equal(plain.predict_set(new)[1], turned.predict_set(new)[1])


def test_a_regressor_agrees_with_mapie_and_pickles_without_its_key(client, service, monkeypatch):
    fit, held, (new, _) = thirds(*datasets.make_regression(600, 3, noise=5, random_state=0))
    model = linear_model.LinearRegression().fit(*fit)
    saved = pickle.dumps(
        ConformalRegressor(model, unique("name"), model_version="m", client=client).calibrate(*held)
    )
    assert service.admin_key.encode() not in saved
    for name, value in {
        "COVERSET_URL": service.url,
        "COVERSET_KEY": service.admin_key,
        "no_proxy": "*",
    }.items():
        monkeypatch.setenv(name, value)
    theirs = SplitConformalRegressor(model, 0.9).conformalize(*held).predict_interval(new)
    for found, expected in zip(pickle.loads(saved).predict_interval(new), theirs, strict=True):
        np.testing.assert_allclose(found, expected, strict=True)


def test_answers_at_another_alpha_than_the_one_asked_for_raise_a_warning(client):
    fit, held, (new, _) = thirds(*datasets.make_regression(600, 3, noise=5, random_state=0))
    model, name = linear_model.LinearRegression().fit(*fit), unique("name")
    ConformalRegressor(model, name, model_version="m", client=client).calibrate(*held)
    with pytest.warns(CoversetWarning, match="serves alpha 0.1, not 0.01"):
        ConformalRegressor(model, name, model_version="m", alpha=0.01, client=client).predict_interval(new)
