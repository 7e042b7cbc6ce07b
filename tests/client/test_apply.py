"""`coverset-client apply`."""

from pathlib import Path

import pytest

from coverset_client import Client
from tests.support.data import nine_pets, nine_residuals
from tests.support.projects import new_team

ONE = "predictors:\n  eta:\n    calibration_id: {old}\n"
ROLLOUT = """
predictors:
  eta:
    label_delay_seconds: 60
    policy: {{max_width: 1e1, spot_check: 0.5}}
    models:
      - calibration_id: {looser}
        adapt: true
      - calibration_id: {new}
        extra_alphas: [0.5, 0.3]
"""


@pytest.fixture
def team(service):
    team, body = new_team(service.api), nine_residuals(model_version="eta-1")
    bodies = {"old": body, "looser": body | {"alpha": 0.4}, "new": nine_residuals(model_version="eta-2")}
    team.ids = {name: team.calibrate(each)["id"] for name, each in (bodies | {"pets": nine_pets()}).items()}
    return team


@pytest.fixture
def apply(command, service, team):
    def run(text, *options, encoding="utf-8"):
        Path("predictors.yaml").write_text(text.format(**team.ids), encoding)
        return command(service, "apply", "predictors.yaml", *options, key=team.key["secret"])

    return run


def test_the_file_decides_whatever_came_before_and_a_second_run_changes_nothing(apply, team):
    def states():
        return [
            (r["model_version"], r["adapt"], r["policy"]["max_width"], r["label_delay_seconds"])
            for r in team.get("/v1/predictors/eta")["serving"]
        ]

    assert '+ eta, model "eta-1"' in apply(ONE, "--dry-run")[1]
    assert team.all("/v1/predictors") == []
    printed = []
    for text, expected in (
        (ONE, [("eta-1", False, None, 0)]),
        (ROLLOUT, [("eta-2", False, 10, 60), ("eta-1", True, 10, 60)]),
        (ONE, [("eta-1", False, None, 0)]),
        ("predictors:\n  eta: {{retired: true}}", []),
        (ONE, [("eta-1", False, None, 0)]),
    ):
        status, said = apply(text)
        printed.append(said)
        assert (status, states()) == (0, expected), said
        history = team.all("/v1/predictors/eta/revisions")
        assert apply(text, encoding="utf-16") == (0, "Predictors: 0 changed, 1 unchanged.\n")
        assert team.all("/v1/predictors/eta/revisions") == history
    assert "    target: 0.8 -> 0.6\n" in printed[1]
    assert '- eta, model "eta-2": retired' in printed[2]
    assert "    policy.spot_check: 0.5 -> 0\n" in printed[2]


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("  eta:\n    calibration_id: {new}", "duplicate key"),
        ("  b:\n    calibration: {new}", "predictor 'b': 'calibration' is not a field"),
        ("  b:\n    calibration_id: cal_0", "predictor 'b': calibration_id"),
        ("  b:\n    calibration_id: {new}\n    policy: {{max_size: 1}}", "policy.max_size"),
        ("  b:\n    calibration_id: {new}\n    adapt: no", "adapt"),
        ("  b:\n    models: []", "at least one"),
        ("  b:\n    retired: 'no'", "true or false"),
        ("  b:\n    retired: true", "no predictor 'b' to retire"),
        ("  b:", "predictor 'b': expected"),
        ("  007:\n    calibration_id: {new}", "in quotes"),
        ("  b:\n    models: [{{calibration_id: {old}}}, {{calibration_id: {looser}}}]", "two calibrations"),
        ("  b:\n    models: [{{calibration_id: {old}}}, {{calibration_id: {pets}}}]", "cannot serve"),
        ("\tb: [", "line 4"),
    ],
)
def test_a_fault_anywhere_changes_nothing(apply, team, more, said):
    status, printed = apply(ONE + more)
    assert (status, said in printed, team.all("/v1/predictors")) == (1, True, []), printed


def test_a_change_by_someone_else_is_not_overwritten(apply, team, monkeypatch):
    apply(ONE)
    read = Client.predictor

    def read_then_change(client, name):
        found = read(client, name)
        team.try_put("eta", {"id": team.ids["old"]}, policy={"max_width": 3})
        return found

    monkeypatch.setattr(Client, "predictor", read_then_change)
    assert "If-Match" in apply(ROLLOUT)[1]
    assert team.get("/v1/predictors/eta")["policy"]["max_width"] == 3
