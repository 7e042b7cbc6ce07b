"""More groups than a report or a calibration's diagnostics can show."""

from fractions import Fraction

import numpy as np
import pytest

from app.conformal.diagnostics import Breakdown, Hits, each
from app.conformal.procedures import wording
from app.conformal.procedures.rule import Rule
from app.conformal.scores import SCORE_TYPES
from tests.support.api import warning_codes
from tests.support.data import regression


def test_what_is_left_out_is_counted_and_can_be_paged_through(api):
    rows = [{"prediction": 0, "group": f"g{number}"} for number in range(1200)]
    labels = [*range(1200)]
    predictor = api.deploy(
        regression([row | {"label": label} for row, label in zip(rows, labels, strict=True)])
    )
    predictor.label(predictor.predict(*rows), labels)
    report, calibration = predictor.report(), predictor.calibration
    for found, notices, path in (
        (report, report, f"{predictor.path}/report"),
        (calibration["diagnostics"], calibration, f"/v1/calibrations/{calibration['id']}"),
    ):
        assert (len(found["by_group"]), found["omitted"]) == (1000, {"by_group": 200})
        assert "slices_omitted" in warning_codes(notices)
        every = api.all(f"{path}/slices", limit=500)
        assert sorted(part["name"] for part in every) == sorted(row["group"] for row in rows)
        assert all(part in every for part in found["by_group"])
        assert api.all(f"{path}/slices", by="class") == []


@pytest.mark.slow
def test_the_undercovered_warning_keeps_its_rate_among_20_000_sound_groups():
    rng, warned, size = np.random.default_rng(0), 0, 30
    groups, rule = np.arange(20_000).repeat(size), Rule(Fraction(1, 10))
    for _ in range(200):
        breakdown = Breakdown(SCORE_TYPES["absolute_residual"](), [])
        ones = np.ones(len(groups))
        breakdown.add(ones, ones == 0, Hits.of((rng.random(len(groups)) < 0.9) * 1.0), None, groups)
        warned += "undercovered" in dict(wording.warnings(rule, [], breakdown.result(each(str))))
    assert warned <= 4  # Of 200 runs at a rate of 1%, five or more come one time in twenty.
