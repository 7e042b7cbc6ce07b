"""A predictor of every kind of answer, to hold each wire format against the JSON API."""

import numpy as np

from tests.support import methods
from tests.support.data import nine_residuals, regression, simulated

GUESS = {"on_empty": "best_guess", "on_oversized": "best_guess", "spot_check": 1}
# Each kind has a score, a rule, and the fields of its PUT. None draws at random, so answers can be compared.
KINDS = {
    "sets": ("lac", {}, {}),
    "sets with everything": ("lac", {}, {"policy": GUESS | {"max_size": 2}, "extra_alphas": [0.1, 0.5]}),
    "by group": ("margin", {"condition_on": "group"}, {}),
    "by class": ("lac", {"condition_on": "class"}, {}),
    "weighted": ("lac", {"weighted": True}, {}),
    "accepted": ("lac", {"control": "accepted_error", "alpha": 0.7}, {"policy": {"on_empty": "review"}}),
    "precomputed": ("precomputed", {}, {}),
    "multilabel": ("multilabel", {}, {}),
    "intervals": ("absolute_residual", {}, {"policy": GUESS | {"max_width": 1}, "extra_alphas": [0.001]}),
    "adaptive": ("normalized_residual", {}, {"adapt": True}),
    "one side": ("upper_bound", {}, {}),
    "empty intervals": ("cqr", {}, {}),
    "candidates": ("candidates", {}, {"policy": GUESS | {"max_size": 1}, "extra_alphas": [0.5]}),
}


def deploy_kind(api, kind, count=30):
    """Gives the predictor, and some items for it."""
    (score, rule, fields), rng = KINDS[kind], np.random.default_rng(0)
    if score == "candidates":
        offers = [{"a": rng.random(), "b": rng.random(), "7": rng.random()} for _ in range(60 + count)]
        body = regression([{"candidates": offer, "label": "a"} for offer in offers[:60]], score=score)
        items = [{"candidates": offer} for offer in offers[60:]]
    elif kind == "empty intervals":
        body = nine_residuals(score="cqr", examples=[{"lower": 0, "upper": 10, "label": 5}] * 9)
        items = [{"lower": 0.0, "upper": float(i)} for i in range(count)]
    else:
        body, items = simulated(score, rule, rng), methods.rows(score, rule, rng, count, labelled=False)
    return api.deploy(body, **fields), [item | {"id": f"row-{i}"} for i, item in enumerate(items)]


def by_field(items):
    return {field: [item[field] for item in items] for field in items[0]}


def ends_of(prediction, empty):
    interval = prediction["interval"]
    return [float(interval["lower"]), float(interval["upper"])] if interval else empty
