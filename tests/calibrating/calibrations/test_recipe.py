"""A stored recipe is read by its own decoder, whatever requests are allowed to say by then."""

from decimal import Decimal

import msgspec
import pytest
from pydantic import ValidationError

from app.calibrating.calibrations.recipe import Recipe, unpack_recipe
from app.calibrating.calibrations.schemas import NewCalibration
from app.storage.packing import to_json

FIELDS = {"model_version": "m", "alpha": Decimal("0.1"), "score": {"name": "raps"}}


@pytest.mark.parametrize(
    "refused",
    [
        {"model_version": "m" * 201},
        {"alpha": Decimal("1e-40")},
        {"classes": ["only"]},
        {"score": {"name": "raps", "penalty": 1e7}},
        {"weighted": True, "tie_rule": "randomized"},
    ],
)
def test_what_a_request_may_not_say_is_still_read_from_storage(refused):
    with pytest.raises(ValidationError):
        NewCalibration.model_validate(FIELDS | refused)
    recipe = unpack_recipe(to_json(FIELDS | refused))
    assert recipe.procedure().score is recipe.score
    for name, value in refused.items():
        read = recipe.fields()[name]
        assert read.items() >= value.items() if name == "score" else read == value


def test_every_setting_of_a_request_is_stored_and_read_back():
    assert set(NewCalibration.model_fields) - {"description"} == set(Recipe.__struct_fields__) - {
        "found_classes"
    }
    recipe = NewCalibration.model_validate(FIELDS | {"confidence": Decimal("0.9")}).recipe
    assert unpack_recipe(recipe.pack(None)).pack(None) == recipe.pack(None)


def test_an_option_of_a_later_release_is_not_silently_ignored():
    with pytest.raises(msgspec.ValidationError):
        unpack_recipe(to_json(FIELDS | {"later": True}))
