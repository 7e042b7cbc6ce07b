"""Pages show the digits and the facts that decide, and read what people type."""

from decimal import Decimal

import numpy as np
import pytest

from app.console import formats, typed
from app.errors import Refusal, quote
from tests.console.samples import UNSURE, reviewed
from tests.support.console import figures, page, sent_to, signed_in, text
from tests.support.data import classification, named, nine_pets, nine_residuals, regression, simulated
from tests.support.projects import new_team
from tests.support.replies import ok, problem


@pytest.mark.parametrize(
    ("share", "shown"),
    [
        *[(Decimal("0.9975"), "99.75%"), (0.9975, "99.75%"), (1 - 0.9, "10%"), (2 / 3, "66.7%"), (0, "0%")],
        *[(1, "100%"), (2000 / 2001, "99.95%"), (1 / 30_000, "0.0033%"), (1 - 1 / 3e6, "99.999967%")],
    ],
)
def test_a_share_never_looks_like_another_target_or_like_0_or_1(share, shown):
    assert formats.percent(share) == shown


def test_typed_numbers_mean_one_thing_or_are_refused():
    assert [typed.share("p", each) for each in ("0,1", ".1", " 10 %", "1e-1", "0,100")] == [
        Decimal("0.1")
    ] * 5
    assert [typed.count("n", each) for each in ("1000", "1,000", "1.000", "1 000", "1\u202f000")] == [
        1000
    ] * 5
    assert typed.shares("a", "0.2,0.5") == typed.shares("a", "0,2, 50 %") == [Decimal("0.2"), Decimal("0.5")]
    assert [typed.amount("y", each, near=3) for each in ("3.142", "1 250")] == [Decimal("3.142"), 1250]
    assert typed.names("dog; cat") == typed.names("dog, cat")
    for read, bad in ((typed.amount, "1,500 1_0 nan 1.2.3 1e9999"), (typed.count, "1,5 1,00 -1 1,000.000 ²")):
        for each in bad.split():
            with pytest.raises(Refusal):
                read("n", each)


def test_a_message_shows_text_without_pythons_escapes():
    assert quote(['a"b', True, None]) == '["a\\"b", true, null]'
    assert quote("it's C:\\x\xa0é\n\u200b") == '"it\'s C:\\x<no-break space>é<line break><U+200B>"'


def test_a_record_shows_the_digits_that_decide(admin):
    api = admin.server.api
    made = api.deploy(nine_pets(alpha=0.2)).one([0.499999, 0.500001, 0])
    rows = admin.see(f"/console/predictions/{made['id']}").select("[aria-label=Candidates] tbody tr")
    assert text(rows[1]) == "cat 0.499999 0.500001 0.5 out"
    scores = classification(
        [{"scores": [0.625, 1], "label": 0}] * 9, [0, 1], score={"name": "precomputed", "definition": "a"}
    )
    made = api.deploy(scores).one({"scores": [0.625001, 0.6250001]})
    assert "0.6250001 0.6250001 0.625" in text(admin.see(f"/console/predictions/{made['id']}"))
    made = api.deploy(regression([{"prediction": 0, "label": 0.00002}] * 9)).one(51.50722)
    assert figures(admin.see(f"/console/predictions/{made['id']}"))["Interval"] == "[51.5072, 51.50724]"


def test_a_record_shows_who_reviewed_it_and_its_corrected_outcome(admin):
    predictor = reviewed(admin.server.api)
    made = predictor.one(UNSURE)
    for label in ("cat", "dog"):
        predictor.label([made], [label])
    review = ok(admin.server.api.try_review(made, "fox"), 201)
    rows = [
        *map(text, admin.see(f"/console/predictions/{made['id']}").select("[aria-label=Labels] tbody tr"))
    ]
    assert [row.partition(" 20")[0] for row in rows] == [
        "Corrected outcome dog missed",
        "Earlier outcome cat missed",
        "Review fox",
    ]
    assert rows[2].endswith(f"{formats.moment(review['created_at'])} by admin")


def test_every_open_alarm_leads_the_first_page_and_predictors_can_be_searched(admin):
    team = new_team(admin.server.api)
    visitor, body = (
        signed_in(admin.server, team.key),
        simulated("absolute_residual", {"condition_on": "group"}, np.random.default_rng(0), 400),
    )
    old = team.deploy(body, "oldest_one")
    old.label(old.predict(*({"prediction": 0, "group": f"g{i % 2}"} for i in range(300))), [1000] * 300)
    team.deploy(nine_residuals(model_version="Successor"), old.name)
    for number in range(26):
        team.try_put(f"p{number}", old.calibration)
    home = visitor.see("/")
    alarm = home.main.select_one("section")
    assert f"Open alarm for oldest_one , model {old.model}." in text(alarm)
    for words in ("OLDEST_", "successor"):
        assert {text(name) for name in visitor.see("/", q=words).select(".glance h2")} == {"oldest_one"}
    assert "No predictor matches" in text(visitor.see("/", q="p_"))

    drift = old.report(model_version=old.model)["drift"]
    tile = visitor.see(f"/console/predictors/{old.name}", model_version=old.model).select(".stat")[-1]
    assert text(tile) == f"Drift Alarm fired after {drift['alarm_after_outcomes']} outcomes"
    assert drift["alarm_after_outcomes"] < drift["outcomes"]
    assert "Acknowledge all 3" in text(alarm)
    sent_to(visitor.post(alarm.form["action"], earlier="true"))
    assert team.all("/v1/alarms", status="open") == []


@pytest.mark.parametrize(("missing", "warns"), [(1, False), (100, True)])
def test_only_a_share_of_missing_labels_that_could_matter_raises_a_banner(admin, missing, warns):
    predictor = admin.server.api.deploy(nine_residuals())
    predictor.label(predictor.predict(*[0] * 2001)[missing:], [0] * (2001 - missing))
    assert ("biased" in text(admin.see(f"/console/predictors/{predictor.name}"))) == warns


def test_the_planner_repeats_what_was_asked(admin):
    found = admin.see("/console/planner", alpha="0,25%", n="1,000")
    assert text(found.find(id="plan")) == "For 1,000 examples and a target of 99.75%:"
    found = admin.see("/console/planner", alpha="0.1", tolerance="2%", confidence="0.95")
    assert (
        text(found.find(id="plan")) == "For coverage within 2 percentage points of 90%, with 95% confidence:"
    )


def test_the_audit_forgives_pasted_spaces_and_explains_reversed_dates(admin):
    predictor = admin.server.api.deploy(nine_residuals())
    predictor.predict({"id": "a", "prediction": 1}, {"id": " b", "prediction": 1})
    found = admin.see(sent_to(admin.get("/console/audit", predictor=f"{predictor.name}\t", item_id=" a ")))
    assert text(found.tbody.th) == "a"
    assert text(admin.see("/console/audit", predictor=predictor.name, item_id=" b").tbody.th) == "b"
    for path in ("/console/audit", "/console/audit/download"):
        assert "swap the two" in text(page(admin.get(path, since="2027-02-01", until="2027-01-01"), 422))
    assert not admin.see(
        "/console/audit", predictor=predictor.name, since="2999-01-01", since_time="9:30"
    ).tbody


def test_lists_tell_scores_apart_and_say_what_is_in_service(admin):
    api = admin.server.api
    comparison = api.compare(
        named(nine_pets()), *({"name": "raps", "penalty": penalty} for penalty in (0.01, 0.1))
    )
    names = admin.see(f"/console/comparisons/{comparison['id']}").select("[aria-label=Scores] tbody th")
    assert ["penalty 0.01" in text(name) for name in names] == [True, False]
    predictor = api.deploy(nine_pets())
    api.calibrate(nine_pets())
    assert [text(row.td) for row in admin.see("/console/calibrations").select("tbody tr")[:2]] == [
        "no",
        predictor.name,
    ]


def test_a_mistyped_address_gives_a_page_to_a_browser_and_json_to_a_program(admin):
    for path in ("/console/predictor/x", "/console", "/consoel/audit", "/sign-out"):
        assert "no page at this address" in text(
            page(admin.request("GET", path, {"Accept": "text/html"}), 404)
        )
    problem(admin.get("/console/predictor/x"), 404)
    problem(admin.request("GET", "/v1/predictor", {"Accept": "text/html"}), 404)


def test_an_adaptive_predictor_shows_its_threshold_and_its_coverage_by_adjustment(admin):
    predictor = admin.server.api.deploy(nine_residuals(), adapt=True)
    for label in (0, 1000, 0):
        predictor.label(predictor.predict(*[0] * 20), [label] * 20)
    found = admin.see(f"/console/predictors/{predictor.name}")
    assert len(found.select("[aria-label=Threshold] .dot")) == 3
    shares = [
        text(dot).partition(": ")[2] for dot in found.select("[aria-label='Coverage by adjustment'] .dot")
    ]
    assert shares == ["100% of 20", "0% of 20", "100% of 20"]
