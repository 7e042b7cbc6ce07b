"""What people do, in Chromium. Any console error, or request that leaves the service, fails the test."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.samples import PETS_CSV, SURE, UNSURE, UPLOAD, everywhere, reviewed
from tests.support.browser import enter, press
from tests.support.data import nine_pets, unique
from tests.support.keys import new_key

# Text that is cut off with no way to see it, and a menu that runs off the screen.
CLIPPED = """[...document.querySelectorAll("th, td, dd, .chip, .who, nav, pre.lines")]
    .filter((each) => each.scrollWidth > each.clientWidth + 1 && each.clientWidth)
    .map((each) => each.outerHTML)"""
pytestmark = pytest.mark.usefixtures("watch")


def test_signing_in_and_out(tab, watch, site):
    key = new_key(site.api, "review")
    tab.goto("/console/planner?alpha=0.2&n=9")
    tab.get_by_label("Key").fill("not a key")
    with watch.refusal(401):
        press(tab, "Sign in")
        expect(tab.get_by_role("alert")).to_contain_text("not valid")

    tab.get_by_label("Key").fill(key["secret"])
    tab.keyboard.press("Enter")
    expect(tab).to_have_url("/console/planner?alpha=0.2&n=9")
    expect(tab.get_by_role("navigation", name="Main").get_by_role("link")).to_have_text(
        ["Reviews", "Planner", "Lab"]
    )
    expect(tab.get_by_role("banner")).to_contain_text(key["name"])
    assert tab.evaluate("document.cookie") == ""

    press(tab, "Sign out")
    expect(tab).to_have_url("/sign-in")
    assert tab.context.cookies() == []
    tab.goto("/lab")
    expect(tab.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_uploading_a_refused_file_and_then_a_good_one(tab, watch, site):
    def upload(content):
        file = {"name": "pets.csv", "mimeType": "text/csv", "buffer": content.encode()}
        tab.get_by_label("File of held-out examples").set_input_files(file)
        expect(tab.get_by_role("region", name="First rows")).to_be_visible()
        expect(tab.locator("progress")).to_be_hidden()
        press(tab, "Calibrate")

    name, model = unique("pets"), unique("model")
    key = enter(tab, site, "calibrate", "/console/calibrations")
    tab.get_by_role("link", name="New calibration").click()
    tab.wait_for_url(UPLOAD)
    fields = {
        "Model version": model,
        "Alpha": "0.2",
        "Classes (optional)": "cat, dog, fox",
        "Predictor": name,
    }
    for label, value in fields.items():
        tab.get_by_label(label).fill(value)
    with watch.refusal(422):
        upload(PETS_CSV + "wolf,1,0,0\n")
        expect(tab.get_by_role("alert")).to_contain_text(re.compile(r"line 11.*wolf", re.I | re.S))
    expect(tab.locator("progress")).to_be_hidden()
    # The script sent it: after a plain submission no file would be chosen.
    expect(tab.get_by_label("File of held-out examples")).to_have_value(re.compile("pets.csv"))
    assert site.api.all("/v1/calibrations", model_version=model) == []

    upload(PETS_CSV)
    expect(tab.get_by_role("heading", level=1)).to_have_text(f"Calibration of {model}")
    expect(tab.get_by_role("img", name="Histogram of the scores")).to_contain_text("threshold 0.5")
    (stored,) = site.api.all("/v1/calibrations", model_version=model)
    assert (stored["k"], stored["threshold"], stored["created_by"]) == (8, 0.5, key["name"])
    assert (stored["classes"], stored["classes_declared"]) == (["cat", "dog", "fox"], True)
    assert site.api.get(f"/v1/predictors/{name}")["calibration_id"] == stored["id"]
    tab.get_by_role("link", name=name).click()
    expect(tab.get_by_role("heading", level=1)).to_have_text(name)


def test_finding_and_replaying_a_record(tab, site):
    wanted = unique("order")
    _, made = site.api.deploy(nine_pets()).predict(
        SURE, {"id": wanted, "probabilities": [0.125, 0.75, 0.125]}
    )
    enter(tab, site, "audit", "/console/audit")
    tab.get_by_label("Item or prediction id").fill(wanted)
    press(tab, "Search")
    expect(tab.locator("tbody th")).to_have_text([wanted])
    tab.get_by_role("link", name=wanted).click()
    expect(tab).to_have_url(f"/console/predictions/{made['id']}")
    rows = tab.get_by_role("region", name="Candidates").locator("tbody tr")
    expect(rows).to_have_text(["dog 0.75 0.25 0.5 in", "cat 0.125 0.875 0.5 out", "fox 0.125 0.875 0.5 out"])
    expect(tab.get_by_role("status")).to_have_count(0)
    tab.get_by_role("link", name="Replay").click()
    expect(tab.get_by_role("status")).to_contain_text("The replay matches.")


def test_deciding_reviews_by_keyboard_alone(tab, site):
    def tab_to_the_choices():
        tab.wait_for_load_state()
        for _ in range(20):
            tab.keyboard.press("Tab")
            if tab.evaluate("document.activeElement.name") == "label":
                return
        pytest.fail("Tab never reached the classes")

    predictor = reviewed(site.api)
    older, newer = predictor.predict(
        {"id": "older", "probabilities": UNSURE},
        {"id": "newer", "probabilities": UNSURE, "metadata": {"camera": "north gate"}},
    )
    key = enter(tab, site, "review", f"/console/reviews?predictor={predictor.name}")
    expect(tab.get_by_role("heading", name="newer")).to_be_visible()
    expect(tab.get_by_text("north gate")).to_be_visible()
    tab_to_the_choices()
    tab.keyboard.press("ArrowRight")
    tab.keyboard.press("Tab")
    tab.keyboard.type("It barks.\n")

    expect(tab.get_by_role("heading", name="older")).to_be_visible()
    expect(tab.get_by_role("status")).to_have_text("Recorded: newer is dog.")
    tab_to_the_choices()
    tab.keyboard.press("Space")
    tab.keyboard.press("Enter")

    expect(tab.get_by_text("Nothing waits for review")).to_be_visible()
    decisions = [site.api.record(prediction)["review"] for prediction in (newer, older)]
    assert [(d["label"], d["note"], d["created_by"]) for d in decisions] == [
        ("dog", "It barks.", key["name"]),
        ("cat", None, key["name"]),
    ]


def test_the_labs_two_walk_throughs_and_reset(tab, site):
    enter(tab, site, "predict", "/lab")
    for claim in ("errors are independent", "no conformal scores", "nothing about a shared calibration"):
        expect(tab.get_by_text(claim)).to_be_visible()
    tab.get_by_label("Chance of an error").fill("0.1")
    for n, expected, none in [(10, "1", "0.3487"), (30, "3", "0.0424")]:
        tab.get_by_label("Trials, n").fill(str(n))
        tab.get_by_label("Your prediction: errors").fill("2")
        expect(tab.locator("#results")).to_be_hidden()
        seen = set()
        for step in range(1, 5):
            press(tab, "Step")
            expect(tab.locator("#steps")).to_have_text(str(step))
            seen.add(errors := int(tab.locator("#errors").inner_text()))
            assert tab.locator("#trials .error").count() == errors
        expect(tab.locator("#trials span")).to_have_count(n)
        expect(tab.locator("#expected, #expected-note, #none")).to_have_text(
            [expected, "you predicted 2", none]
        )
        expect(tab.locator('#histogram .bar:not(.muted, [height="0%"])')).to_have_count(len(seen))
        assert tab.locator("#histogram .bar.muted").count() > 5

    press(tab, "Reset")
    expect(tab.locator("#results")).to_be_hidden()
    expect(tab.get_by_label("Your prediction: errors")).to_be_empty()
    press(tab, "Step")
    expect(tab.locator("#steps")).to_have_text("1")

    for p, errors, none in [("0", "0", "1"), ("1", "30", "0")]:
        tab.get_by_label("Chance of an error").fill(p)
        press(tab, "Step")
        expect(tab.locator("#errors, #expected, #none")).to_have_text([errors, errors, none])


def test_no_page_is_wider_than_a_phone_even_with_long_names(tab, site):
    def overflow():
        return tab.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")

    tab.set_viewport_size({"width": 320, "height": 844})
    tab.goto("/sign-in")
    found = {"/sign-in": overflow()}
    enter(tab, site, "admin", "/lab")
    for path in everywhere(site.api, "W" * 120):
        tab.goto(path)
        tab.evaluate("document.querySelectorAll('details').forEach((d) => { d.open = true })")
        if path == "/lab":
            press(tab, "Step")
            expect(tab.locator("#results")).to_be_visible()
        found[path] = overflow()
        assert tab.evaluate(CLIPPED) == [], path
    assert {path: pixels for path, pixels in found.items() if pixels > 0} == {}
