from collections import Counter

import pytest

from tests.support.replies import ok, problem

pytestmark = pytest.mark.one_database
FRACTIONS = {"train": 0.6, "development": 0.2, "calibration": 0.2}
UNITS = [f"patient-{i}" for i in range(5000)]


def try_split(api, units, **fields):
    return api.send("POST", "/v1/splits", {"units": units, "fractions": FRACTIONS, "seed": 0} | fields)


def split(api, units, **fields):
    return ok(try_split(api, units, **fields))["assignments"]


def test_parts_have_about_their_fractions_and_the_seed_changes_them(api):
    parts = split(api, UNITS)
    assert {part: n / 5000 for part, n in Counter(parts).items()} == pytest.approx(FRACTIONS, abs=0.025)
    assert split(api, UNITS, seed=1) != parts


def test_a_unit_keeps_its_part_whatever_comes_with_it(api):
    first = split(api, UNITS[:100])
    assert split(api, UNITS[:100] * 2) == first * 2
    assert split(api, UNITS[::-1])[::-1][:100] == first
    assert split(api, UNITS[:100], fractions=dict(reversed(FRACTIONS.items()))) == first
    assert split(api, list(range(100))) == split(api, [str(i) for i in range(100)])


@pytest.mark.parametrize(
    "fields",
    [
        {"fractions": {"a": 0.5, "b": 0.4}},
        {"fractions": {"a": 1.5, "b": -0.5}},
        {"fractions": {}},
        {"seed": "x"},
        {"units": ["a", None]},
        {"units": [1.5]},
        {"units": "a"},
    ],
)
def test_a_bad_split_names_its_field(api, fields):
    problem(try_split(api, **{"units": ["a"]} | fields), 422, loc=list(fields))
