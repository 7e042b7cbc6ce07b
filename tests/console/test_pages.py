"""Every page shows whatever the API accepts, and refuses in words what it cannot show."""

import sys

import numpy as np
import pytest

from tests.console.samples import SURE, UNSURE, UPLOAD, paths_of, reviewed
from tests.inputs.test_awkward_values import AWKWARD_IN_URLS
from tests.support import methods
from tests.support.console import figures, page, python_spellings, sent_to, signed_in, text
from tests.support.data import classification, named, nine_pets, nine_residuals, regression, simulated
from tests.support.trail import archive

SETTINGS = (
    "predictor",
    "on_empty",
    "max_size",
    "max_width",
    "spot_check",
    "extra_alphas",
    "label_delay_seconds",
)
LARGEST = sys.float_info.max


def see_all(visitor, paths):
    pages = [visitor.see(path) for path in paths]
    for path, found in zip(paths, pages, strict=True):
        assert python_spellings(found) == [], path
    return pages


def tour(visitor, body, rows):
    """The pages of a predictor that has answered these labelled rows, with the first one's record last."""
    predictor = reviewed(visitor.server.api, body)
    made = predictor.predict(*({k: v for k, v in row.items() if k != "label"} for row in rows))
    predictor.label(made, [row["label"] for row in rows])
    pages = see_all(visitor, paths_of(predictor, made[:1]))
    assert "The replay matches." in text(pages[-1])
    assert figures(pages[1])["Predictions"] == str(len(rows))
    if "set" in made[0]:
        inside = [row.th.contents[0].strip() for row in pages[-1].select("tbody tr:has(.badge.accept)")]
        assert len(inside) == min(made[0]["size"], 200)
        assert set(inside) <= {str(name).lower() for name in made[0]["set"]}
    return pages


def see_compared(visitor, body):
    return see_all(visitor, [f"/console/comparisons/{visitor.server.api.compare(named(body))['id']}"])


@pytest.mark.parametrize("score", methods.SCORES)
@pytest.mark.slow
def test_every_score_and_rule(admin, score):
    # Pages treat the scores of a family alike, so the family shares out the rules.
    family = next(f for f in (methods.CLASS_SCORES, [*methods.NUMBER_FIELDS], [score]) if score in f)
    rng, rules = np.random.default_rng(0), methods.allowed_rules(score)[family.index(score) :: len(family)]
    for rule in rules:
        tour(admin, simulated(score, rule, rng), methods.rows(score, rule, rng, 3))
    # Two examples are too few for a finite threshold.
    *_, record = tour(admin, simulated(score, rules[-1], rng, 2), methods.rows(score, rules[-1], rng, 1))
    assert "∞" in text(record)
    see_compared(admin, simulated(score, {}, rng))
    see_all(admin, ["/console/comparisons"])


@pytest.mark.parametrize(
    "values",
    [
        [0.0],
        [1e308],
        [LARGEST],
        [-LARGEST],
        [1e-320],
        [0, 5e-324],
        [1e-320, 3e-320],
        [1e-320, 1, 1e308],
        [-LARGEST, LARGEST],
        [1e9, np.nextafter(1e9, 2e9).item()],
        [np.nextafter(2.0**70, 0).item(), 2.0**70],
        [np.nextafter(LARGEST, 0).item(), LARGEST],
    ],
    ids=str,
)
@pytest.mark.slow
def test_extreme_numbers(admin, values):
    nine = (values * 9)[:9]
    sets = [{"scores": [value, values[0]], "label": 0} for value in nine]
    intervals = [{"prediction": 0, "label": value} for value in nine]
    for body in (
        classification(sets, [0, 1], score=methods.score_field("precomputed")),
        regression(intervals),
    ):
        calibration, *_ = tour(admin, body, body["examples"][:3])
        bars = calibration.select("[aria-label^=Histogram] rect")
        assert sum(int(text(bar).rpartition(" ")[2]) for bar in bars) == 9
    see_all(admin, ["/console/calibrations"])


def test_empty_sets_and_intervals(admin):
    crossed = regression([{"lower": -9, "upper": 9, "label": 0}] * 9, score="cqr")
    for body, row in [
        (nine_pets(), {"probabilities": UNSURE, "label": "cat"}),
        (crossed, {"lower": 0, "upper": 1, "label": 0}),
    ]:
        _, report, _, queue, record = tour(admin, body, [row])
        assert figures(report)["Coverage"] == "0%"
        assert "Nothing fits well enough" in text(queue)
        assert [*figures(record).values()] == ["empty", "review", "missed", "Open"]


def test_boolean_classes(admin):
    rows = [{"probabilities": [0.75, 0.25], "label": i > 5} for i in range(9)]
    body = classification(rows, [False, True], condition_on="class")
    *_, queue, record = tour(admin, body, rows)
    assert [text(label) for label in queue.select(".options label span")] == ["false", "true", "A new class"]
    assert "true label: false" in text(record)
    see_compared(admin, classification(rows, [False, True]))


def test_many_classes_make_short_pages_that_still_show_the_true_one(admin):
    falling = np.arange(1000, 0, -1) / 500_500
    rows = [{"probabilities": falling.tolist(), "label": label} for label in (999, *range(580, 600))]
    *_, queue, record = tour(admin, classification(rows, range(1000)), rows[:1])
    assert len(queue.select("main select option")) == 1001
    assert [text(row) for row in record.select("[aria-label=Candidates] tbody th")][-2:] == [
        "199",
        "999 true",
    ]
    assert "799 more classes" in text(record)
    every = admin.see(record.find("a", string="Show them all")["href"])
    assert len(every.select("[aria-label=Candidates] tbody tr")) == 1000


def test_a_predictor_with_no_predictions_then_no_outcomes_then_retired(admin):
    predictor = admin.server.api.deploy(nine_pets(), policy={"on_empty": "best_guess"})
    assert "No predictions here yet" in text(see_all(admin, paths_of(predictor))[1])
    paths = [*paths_of(predictor, predictor.predict(SURE, UNSURE)), "/"]
    assert "No outcomes yet" in text(see_all(admin, paths)[1])
    admin.server.client.delete(predictor.path).raise_for_status()
    calibration, report, *_, glance = see_all(admin, paths)
    assert "No predictor serves" in text(calibration)
    assert text(report.h1) == text(glance.h2) == f"{predictor.name} retired"


def test_a_drift_alarm_is_shown(admin):
    predictor = admin.server.api.deploy(simulated("absolute_residual", {}, np.random.default_rng(0), 200))
    predictor.label(predictor.predict(*[0] * 200), [1000] * 200)
    report, glance = see_all(admin, [f"/console/predictors/{predictor.name}", "/"])
    assert figures(report)["Drift"] == text(glance.select_one(".glance .badge")) == "Alarm"


def test_older_pages_keep_the_filters_and_miss_nothing(admin):
    predictor = admin.server.api.deploy(nine_residuals())
    predictor.predict(*({"id": f"i{i}", "prediction": i} for i in range(30)))
    first = admin.see("/console/audit", predictor=predictor.name)
    second = admin.see(first.find("a", string="Older")["href"])
    listed = [text(cell) for found in (first, second) for cell in found.select("tbody th")]
    assert listed == [f"i{i}" for i in reversed(range(30))]
    assert admin.see(second.find("a", string="Newer")["href"]).tbody == first.tbody


def test_with_no_data_and_after_archiving(serve, new_database, tmp_path):
    server = serve(new_database("sqlite"))
    visitor = signed_in(server)
    lists = ["/", *(f"/console/{name}" for name in ("calibrations", "comparisons", "audit", "reviews"))]
    for found in see_all(visitor, [*lists, "/console/reviews?status=resolved"]):
        assert len(found.select(".empty p")) > 1, "an empty state says what to do next"
    see_all(visitor, [UPLOAD, "/console/planner", "/lab"])

    predictor = reviewed(server.api)
    old = predictor.one(UNSURE)
    predictor.label([old], ["cat"])
    archive(server.database, tmp_path)
    (file,) = tmp_path.glob("*.parquet")
    record = sent_to(visitor.get("/console/audit", item_id=f" {old['id']} "))
    for response in (visitor.get(record), visitor.post(f"/console/reviews/{old['id']}", label="0")):
        assert file.name in text(page(response, 410))
    see_all(visitor, [*lists, *paths_of(predictor)])
    assert "were archived" in text(visitor.see("/console/audit", item_id="anything"))
    assert "were archived" not in text(visitor.see("/console/audit", until="2020-01-01"))


def test_bad_values_in_a_url_are_refused_in_words(server):
    visitor, predictor = signed_in(server), server.api.deploy(nine_residuals())
    change = f"calibration_id={predictor.calibration['id']}&predictor=p&on_empty=review&on_oversized=review"
    parameters = {
        "/": ["cursor", "q", "trail"],
        "/console/alarms": ["predictor", "status", "cursor"],
        "/lab/figures": ["n=3&p", "p=0.1&n"],
        "/console/change": ["calibration_id", *(f"{change}&{name}" for name in SETTINGS)],
        f"/console/predictors/{predictor.name}/retire": ["model_version"],
        "/console/calibrations": ["cursor"],
        "/console/comparisons": ["cursor"],
        "/console/audit": [
            "item_id",
            "group",
            "predictor",
            "revision",
            "since",
            "until_time",
            "covered",
            "cursor",
        ],
        "/console/reviews": ["predictor", "status", "cursor", "decided"],
        f"/console/predictors/{predictor.name}": ["stratum", "revision", "model_version", "until", "cursor"],
        f"/console/predictions/{predictor.one(1)['id']}": ["replay"],
        "/console/planner": ["alpha", "alpha=0.1&n", "alpha=0.1&confidence=0.9&tolerance"],
    }
    for value in AWKWARD_IN_URLS:
        for path, names in parameters.items():
            for name in names:
                response = visitor.get(f"{path}?{name}={value}")
                assert response.status_code in (200, 404, 422), (path, name, value)
                assert response.is_success or 'role="alert"' in response.text
        for kind in ("predictors", "calibrations", "comparisons", "predictions"):
            page(visitor.get(f"/console/{kind}/{value}"), 404, 422)


def test_the_planner_gives_the_figures_of_the_api(admin):
    found = figures(admin.see("/console/planner", alpha=0.2, n=9, tolerance=""))
    assert (found["Rank of the threshold"], found["Expected coverage"]) == ("8", "80%")
    assert "Too few examples" in text(admin.see("/console/planner", alpha=0.01, n=9))
    search = {"alpha": 0.1, "tolerance": 0.02, "confidence": 0.9}
    needed = admin.server.api.get("/v1/plan", **search)["n"]
    assert figures(admin.see("/console/planner", **search))["Examples needed"] == f"{needed:,}"
