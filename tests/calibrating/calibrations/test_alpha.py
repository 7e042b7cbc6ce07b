"""A request's alpha and confidence are rounded to 12 decimal places, and stored ones are not."""

from decimal import Decimal

import pytest

from app.calibrating.calibrations.recipe import unpack_recipe
from app.calibrating.calibrations.schemas import NewCalibration
from app.storage.packing import to_json
from tests.support.data import named, nine_residuals
from tests.support.files import saved, upload
from tests.support.replies import ok, problem

pytestmark = pytest.mark.one_database


@pytest.mark.parametrize("alpha", [1 - 0.9, 0.1 + 4e-13])
def test_a_new_alpha_is_rounded_wherever_it_is_sent(api, alpha):
    body = nine_residuals(alpha=alpha)
    for reply in (
        api.calibrate(body),
        ok(upload(api, nine_residuals(alpha=alpha), "a.csv", saved("a.csv", body["examples"])), 201),
        api.calibrate({"from": api.calibrate(nine_residuals())["id"], "alpha": alpha}),
    ):
        assert (reply["alpha"], reply["k"], reply["threshold"]) == (0.1, 9, 9)
    ok(api.try_calibrate(body | {"alpha": 0.1}), 200)
    assert api.compare(named(nine_residuals(alpha=alpha)))["alpha"] == 0.1
    assert api.get("/v1/plan", alpha=str(Decimal(alpha)), n=9).items() >= {"alpha": 0.1, "k": 9}.items()


def test_a_new_confidence_is_rounded_too(api):
    body = nine_residuals(confidence=0.1 + 0.2)
    assert api.calibrate(body)["confidence"] == 0.3
    assert api.compare(named(nine_residuals(confidence=0.1 + 0.2)))["confidence"] == 0.3
    assert api.get("/v1/plan", alpha=0.1, n=9, confidence=0.1 + 0.2)["confidence"] == 0.3


@pytest.mark.parametrize("field", ["alpha", "confidence"])
@pytest.mark.parametrize("value", [4e-13, 1e-300, 1 - 4e-13])
def test_what_rounds_to_0_or_1_is_refused(api, field, value):
    planned = api.client.get("/v1/plan", params={"alpha": 0.1, "n": 9, field: value})
    for response in (api.try_calibrate(nine_residuals(**{field: value})), planned):
        problem(response, 422, mentions=[field, "12 decimal places"])


@pytest.mark.parametrize("digits", ["0.09999999999999998", "1e-30"])
def test_stored_digits_load_and_carry_over_unchanged(digits):
    levels = {"alpha": Decimal(digits), "confidence": Decimal(digits)}
    stored = unpack_recipe(to_json({"model_version": "m", "score": {"name": "lac"}, **levels}))
    for recipe in (stored, NewCalibration.model_validate(stored.carried_over())):
        assert {name: getattr(recipe, name) for name in levels} == levels
        assert type(recipe.alpha) is Decimal
