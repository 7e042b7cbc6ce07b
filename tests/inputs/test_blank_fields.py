"""A form's field that is sent as empty text counts as left out."""

import pytest

from tests.support.data import unique
from tests.support.replies import ok, problem

pytestmark = pytest.mark.one_database


def calibrate(api, **fields):
    form = {"model_version": unique("model"), "alpha": "0.4", "score": "lac"} | fields
    file = "rows.csv", 'probabilities,label\n"[0.9, 0.1]",a\n"[0.2, 0.8]",b\n'
    return api.client.post("/v1/calibrations", data=form, files={"file": file})


def test_blank_options_give_the_same_calibration_as_none(api):
    first = ok(calibrate(api, classes=["a", "b"]), 201)
    blank = dict.fromkeys(("condition_on", "confidence", "weighted", "only", "bounds", "columns"), "")
    assert ok(calibrate(api, classes=["a", "b"], model_version=first["model_version"], **blank)) == first


@pytest.mark.parametrize("name", ["alpha", "score", "model_version"])
def test_a_blank_field_that_is_required_is_refused(api, name):
    problem(calibrate(api, **{"classes": ["a", "b"], name: ""}), 422, loc=[name])


def test_a_blank_element_is_not_dropped_from_its_list(api):
    problem(calibrate(api, classes=["a", "", "b"]), 422)
