"""The operator's pages name what the service really has."""

import re

import yaml

from app.settings import Settings
from tests.support.data import nine_residuals
from tests.support.system import ROOT

MANUAL = (ROOT / "docs/operations.md").read_text()
METRIC = re.compile(r"\bcoverset_\w+")


def test_every_setting_is_listed_with_its_default():
    listed = dict(re.findall(r"^\| `COVERSET_(\w+)` \| `?([^ `]+)", MANUAL, re.MULTILINE))
    defaults = {name.upper(): field.default for name, field in Settings.model_fields.items()}
    assert listed == {name: str(value).lower().removesuffix(".0") for name, value in defaults.items()}


def test_the_metrics_that_alerts_and_the_manual_name_exist(shared_server):
    server = shared_server()
    predictor = server.api.deploy(nine_residuals())
    predictor.label(predictor.predict(1, 2, 3), [1, 2, 3])
    scrape = server.client.get("/metrics").text
    series = set(re.findall(r"^coverset_\w+", scrape, re.MULTILINE))

    groups = yaml.safe_load((ROOT / "docs/alerts.yml").read_text())["groups"]
    for rule in (rule for group in groups for rule in group["rules"]):
        assert set() < set(METRIC.findall(rule["expr"])) <= series, rule["alert"]
        for selector in re.findall(r'(?:route|action)!?="[^"]+"', rule["expr"]):
            assert selector.replace("!=", "=") in scrape
    assert set(METRIC.findall(MANUAL)) <= series | {name.removesuffix("_bucket") for name in series}
