import re

import numpy as np
import pytest

from app.demo import digits
from tests.support.server import run_command
from tests.support.system import free_port


def test_it_prints_what_the_data_implies_and_can_run_twice(serve, capsys, monkeypatch):
    server = serve()
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("no_proxy", "")
    rows = digits.load_rows()
    scores = 1 - np.array([row["probabilities"] for row in rows])
    true_scores = scores[np.arange(len(rows)), [row["label"] for row in rows]]
    threshold = np.sort(true_scores[:500])[476 - 1]  # k = ceil(501 * 0.95)
    sizes = (scores[500:] <= threshold).sum(axis=1)

    for _ in range(2):
        digits.run(server.url + "/", server.admin_key)
        printed = capsys.readouterr().out
        assert f"{(true_scores[500:] <= threshold).sum()} of 500 sets" in printed
        assert f"mean {sizes.mean():.2f}" in printed
        assert f"abstain: {sum(sizes > 1)}, accept: {sum(sizes == 1)}, review: {sum(sizes == 0)}" in printed

    assert [server.client.get(link).status_code for link in re.findall(r"http://\S+", printed)] == [200] * 4
    assert len(server.api.all("/v1/calibrations")) == 1
    assert server.api.get("/v1/predictors/digits")["revision"] == 1


@pytest.mark.parametrize("key", [None, "not-the-key"])
def test_a_refusal_names_the_setting_for_the_key(shared_server, key):
    with pytest.raises(digits.DemoError, match=r"refused \(401\).*COVERSET_ADMIN_KEY"):
        digits.run(shared_server().url, key)


@pytest.mark.parametrize("url", ["localhost:8000", "", "http://localhost:port"])
def test_a_malformed_url_is_named(url):
    with pytest.raises(digits.DemoError, match=f"{url!r} is not"):
        digits.run(url, None)


def test_the_command_fails_plainly_when_nothing_listens(tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    demo = run_command("demo", "--url", url, cwd=tmp_path)

    assert demo.returncode == 1
    assert f"Cannot reach Coverset at {url}" in demo.stderr
    assert "Traceback" not in demo.stderr
