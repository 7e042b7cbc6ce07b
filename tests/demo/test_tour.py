import re

import numpy as np
import pytest

from app.demo import tour
from app.demo.client import DemoError
from app.demo.models import DIABETES, DIGITS
from tests.support.server import run_command
from tests.support.system import free_port


def digit_scores(part):
    return np.array([1 - row["probabilities"][row["label"]] for row in DIGITS.rows(part)])


def patient_scores(part):
    return np.array([max(r["lower"] - r["label"], r["label"] - r["upper"]) for r in DIABETES.rows(part)])


def test_it_prints_what_the_data_implies_and_a_second_run_adds_nothing(serve, capsys, monkeypatch):
    server = serve()
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("no_proxy", "")
    runs = []
    for _ in range(2):
        tour.run(server.url + "/", server.admin_key)
        runs.append((capsys.readouterr().out, server.api.get("/v1/audit/checkpoint")["hash"]))
    assert runs[0] == runs[1]

    printed = runs[0][0]
    assert printed.startswith(f"Console: {server.url}/ ")
    assert [server.client.get(link).status_code for link in re.findall(r"http://\S+", printed)] == [200] * 2
    # k = ceil(501 * 0.95) and ceil(151 * 0.9)
    for scores, k in ((digit_scores, 476), (patient_scores, 136)):
        covered = scores("service") <= np.sort(scores("calibration"))[k - 1]
        assert f"{covered.mean():.1%} of {len(covered)} predictions" in printed

    weekly = [int(share) for share in re.findall(r"(\d+)%[, ]", printed.split("by week")[1])[:5]]
    assert weekly[2] < 80 < 85 <= min(weekly[:2] + weekly[-1:])

    assert len(server.api.all("/v1/comparisons")) == 1
    for model in tour.MODELS:
        waiting = server.api.all("/v1/reviews", predictor=model.name, status="open")
        assert 0 < len(waiting) < (150 if model.name == "triage" else 10)
        assert all(record["input"]["metadata"] for record in waiting)


@pytest.mark.parametrize("model", tour.MODELS, ids=lambda model: model.name)
def test_no_row_is_in_two_parts(model):
    ids = [row["id"] for part in ("development", "calibration", "service") for row in model.rows(part)]
    assert len(ids) == len(set(ids)) > 0


@pytest.mark.parametrize("key", [None, "not-the-key"])
def test_a_refusal_names_the_setting_for_the_key(shared_server, key):
    with pytest.raises(DemoError, match=r"refused \(401\).*COVERSET_ADMIN_KEY"):
        tour.run(shared_server().url, key)


@pytest.mark.parametrize("url", ["localhost:8000", "", "http://localhost:port"])
def test_a_malformed_url_is_named(url):
    with pytest.raises(DemoError, match=f"{url!r} is not"):
        tour.run(url, None)


def test_the_command_fails_plainly_when_nothing_listens(tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    demo = run_command("demo", "--url", url, cwd=tmp_path)

    assert demo.returncode == 1
    assert f"Cannot reach Coverset at {url}" in demo.stderr
    assert "Traceback" not in demo.stderr
