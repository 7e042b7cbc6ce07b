"""The pages of predictors whose thresholds follow their outcomes."""

import pytest

from tests.support.console import page, signed_in, text
from tests.support.series import drifting


@pytest.mark.parametrize(("score", "condition_on"), [("lac", "class"), ("signed_residual", "group")])
def test_the_console_shows_adaptive_predictors_and_their_records(shared_server, score, condition_on):
    server, body = shared_server(), drifting(score, 120, condition_on=condition_on)
    predictor, item = server.api.deploy(body, adapt=True, extra_alphas=[0.5]), dict(body["examples"][0])
    label = item.pop("label")
    predictor.label(predictor.predict(item), [label])
    visitor = signed_in(server)
    shown = text(page(visitor.get(f"/console/predictors/{predictor.name}")))
    assert "Whatever the data does" in shown
    assert "Threshold over time" in shown
    record = page(visitor.get(f"/console/predictions/{predictor.one(item)['id']}?replay=true"))
    assert "The replay matches" in text(record)
