"""The report and the filters, against figures worked out from the replies to predictions."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy.stats import binomtest

from app.serving.indexes.facts import BLOCK_FACTS
from tests.support.api import ids, warning_codes
from tests.support.data import PETS, nine_pets, nine_residuals
from tests.support.replies import problem

OUTPUTS = [[1, 0, 0], [0, 0.6, 0.4], [0.5, 0.5, 0], [0.4, 0.3, 0.3]]


def traffic(predictor, rng, counts):
    """Predictions, each with its item's group and, for most of them, a label that is not sent yet."""
    rows = []
    for count in counts:
        items = [
            {"probabilities": OUTPUTS[output], "group": ["north", "south", None][group]}
            for output, group in rng.integers([4, 3], size=(count, 2))
        ]
        for item, made, label in zip(
            items, predictor.predict(*items), rng.integers(4, size=count), strict=True
        ):
            rows.append(made | {"group": item["group"], "label": [*PETS, None][label]})
    return rows


def send_labels(predictor, rows, rng):
    labelled = [rows[i] for i in rng.permutation(len(rows)) if rows[i]["label"]]
    for part in (labelled[::2], labelled[1::2]):
        predictor.label(part, [row["label"] for row in part])


def figures(rows):
    hits = [row["label"] in row["set"] for row in rows if row["label"]]
    coverage = None
    if hits:
        lower, upper = binomtest(sum(hits), len(hits)).proportion_ci()
        coverage = pytest.approx({"estimate": np.mean(hits), "lower": lower, "upper": upper})
    return {"count": len(rows), "labelled": len(hits), "coverage": coverage}


def assert_reports(report, rows):
    assert figures(rows) == {"count": report["predictions"]} | {
        f: report[f] for f in ("labelled", "coverage")
    }
    for name, field in {"class": "label", "group": "group", "size": "size", "action": "action"}.items():
        parts = defaultdict(list)
        for row in rows:
            parts[row[field]].append(row)
        expected = {key: {"name": key} | figures(some) for key, some in parts.items() if key is not None}
        assert {part["name"]: part for part in report[f"by_{name}"] if part["count"]} == expected
    sizes = [row["size"] for row in rows]
    assert report["sizes"] == {
        "mean": pytest.approx(np.mean(sizes)),
        "empty_rate": pytest.approx(sizes.count(0) / len(rows)),
        "counts": Counter(map(str, sizes)),
    }
    assert Counter(report["actions"]) == Counter(row["action"] for row in rows)
    for field in ("count", "labelled"):
        assert sum(part[field] for part in report["over_time"]) == figures(rows)[field]


def test_the_report_over_blocks_revisions_models_and_windows(api):
    rng = np.random.default_rng(0)
    old = api.deploy(nine_pets(), policy={"max_size": 1, "on_oversized": "review"})
    first = traffic(old, rng, [BLOCK_FACTS, 1, 1, 300, BLOCK_FACTS, 1, 40])
    send_labels(old, first[:3000], rng)
    assert old.report()["predictions"] == len(first)
    api.deploy(nine_pets(model_version=old.model, alpha=0.5), old.name)
    second = traffic(old, rng, [1] * 10 + [50])
    new = api.deploy(nine_pets(), old.name)
    third, fourth = traffic(new, rng, [30, 1]), traffic(old, rng, [1, 20])
    rows = first + second + third + fourth
    for row in first[:3000:7]:
        row["label"] = "dog"
    send_labels(old, rows, rng)

    assert_reports(old.report(), rows)
    assert_reports(old.report(revision=1), first)
    assert_reports(old.report(model_version=old.model), first + second + fourth)
    assert_reports(old.report(model_version=new.model), third)
    since, until = (api.record(row)["created_at"] for row in (first[BLOCK_FACTS + 1], third[-1]))
    assert_reports(old.report(since=since, until=until), first[BLOCK_FACTS + 1 :] + second + third[:-1])
    assert warning_codes(old.report()) == ["partly_labelled", "several_calibrations"]
    assert old.report()["drift"]["calibration_id"] == new.calibration["id"]
    assert old.report(revision=1)["drift"]["calibration_id"] == old.calibration["id"]
    hits = [row for row in rows if row["label"] in row["set"] and row["group"] == "north"]
    assert ids(old.records(covered=True, group="north", limit=100)) == ids(hits)[::-1]


def test_filters_by_coverage_and_group_page_through_every_match(api):
    rng, predictor = np.random.default_rng(1), api.deploy(nine_pets())
    rows = traffic(predictor, rng, [20, 1, 1, 1, 15])
    send_labels(predictor, rows, rng)
    for row in rows:
        row["covered"] = row["label"] and row["label"] in row["set"]
    for wanted in [
        {"covered": True},
        {"covered": False},
        {"group": "south"},
        {"group": "west"},
        {"covered": False, "group": "north", "action": "accept"},
    ]:
        expected = [row for row in rows if wanted.items() <= row.items()]
        assert ids(predictor.records(limit=3, **wanted)) == ids(expected)[::-1], wanted


def test_coverage_is_null_where_there_are_no_labels(api):
    predictor = api.deploy(nine_pets())
    assert predictor.report()["predictions"] == 0
    prediction = predictor.one([1, 0, 0])
    report = predictor.report()
    assert (report["labelled"], report["coverage"], report["drift"]["status"]) == (0, None, "no_outcomes")
    predictor.label([prediction], ["cat"])
    by_class = {part["name"]: part["coverage"] for part in predictor.report()["by_class"]}
    assert by_class == {
        "cat": pytest.approx({"estimate": 1, "lower": 0.025, "upper": 1}),
        "dog": None,
        "fox": None,
    }
    for window in ({"until": "1960-01-01"}, {"since": "9999-01-01"}):
        assert predictor.report(**window)["predictions"] == 0


@pytest.mark.parametrize(("alpha", "width"), [(0.2, 16), (0.05, "Infinity")])
def test_a_report_on_intervals_gives_widths(api, alpha, width):
    predictor = api.deploy(nine_residuals(alpha=alpha))
    predictor.label(predictor.predict(0, 0), [1, 2])
    report = predictor.report()
    assert (report["sizes"]["mean"], report["by_class"], report["drift"]["status"]) == (width, [], "ok")


def test_a_report_on_nothing_says_what_is_missing(api):
    path = f"{api.deploy(nine_residuals()).path}/report"
    problem(api.client.get("/v1/predictors/nobody/report"), 404)
    for query in ({"revision": 9}, {"model_version": "other"}, {"since": "yesterday"}):
        problem(api.client.get(path, params=query), 422, mentions=query)
