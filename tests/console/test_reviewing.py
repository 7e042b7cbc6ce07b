"""A review is final, so the browser must store only what a person chose for the item that they saw."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.samples import UNSURE, reviewed
from tests.support import methods
from tests.support.browser import enter, press
from tests.support.data import classification, simulated

pytestmark = pytest.mark.usefixtures("watch")
DECIDE = "Decide and go on"


def queue_of(tab, site, outputs, body=None):
    """Two items, of which the page shows "first"."""
    predictor = reviewed(site.api, body)
    predictor.predict(*({"id": name, **outputs} for name in ("second", "first")))
    predictor.key = enter(tab, site, "review", f"/console/reviews?predictor={predictor.name}")
    expect(tab.get_by_role("heading", name="first")).to_be_visible()
    return predictor


def decisions(predictor):
    return [record["review"] and record["review"]["label"] for record in predictor.records()]


def test_no_labels_is_a_choice_and_never_a_default(tab, site, watch):
    body = simulated("multilabel", {}, np.random.default_rng(0), 2)
    predictor = queue_of(tab, site, {"probabilities": [0.5] * methods.CLASSES}, body)
    for keys, said in (("", "tick the true labels, or none"), ("1x", "cannot be none and also some")):
        tab.keyboard.type(keys)
        with watch.refusal(422):
            press(tab, DECIDE)
            expect(tab.get_by_role("alert")).to_contain_text(said)
    tab.get_by_role("checkbox", name="1", exact=True).uncheck()
    press(tab, DECIDE)
    expect(tab.get_by_role("status")).to_have_text("Recorded: first is none.")
    with watch.refusal(422):  # The second click of a slow double click lands on the next item.
        press(tab, DECIDE)
    assert decisions(predictor) == [[], None]


def test_another_class_must_be_chosen(tab, site, watch):
    flat = {"probabilities": [1 / 12] * 12}
    predictor = queue_of(
        tab, site, flat, classification([flat | {"label": "c0"}], [f"c{i}" for i in range(12)])
    )
    tab.keyboard.press("a")
    with watch.refusal(422):
        tab.keyboard.press("Enter")
        expect(tab.get_by_role("alert")).to_contain_text("choose a class")
    tab.get_by_label("Other classes").select_option(label="c11")
    press(tab, DECIDE)
    expect(tab.get_by_role("status")).to_have_text("Recorded: first is c11.")
    assert decisions(predictor) == ["c11", None]


def test_a_new_class_must_not_be_an_old_one_spelt_otherwise(tab, site, watch):
    predictor = queue_of(tab, site, {"probabilities": UNSURE})
    tab.keyboard.type("nDog")
    with watch.refusal(422):
        tab.keyboard.press("Enter")
        expect(tab.get_by_role("alert")).to_contain_text("differs only in spelling")
    assert decisions(predictor) == [None, None]


def test_a_point_that_may_mark_thousands_is_asked_about_and_s_skips_a_number(tab, site, watch):
    body = {"model_version": "m", "score": "absolute_residual", "alpha": 0.1}
    predictor = queue_of(
        tab, site, {"prediction": 1200}, body | {"examples": [{"prediction": 0, "label": 1}]}
    )
    tab.keyboard.type("1.250")
    with watch.refusal(422):
        tab.keyboard.press("Enter")
        expect(tab.get_by_role("alert")).to_contain_text("type 1250, or else 1.2500")
    tab.keyboard.press("s")
    expect(tab.get_by_role("heading", name="second")).to_be_visible()
    assert decisions(predictor) == [None, None]


@pytest.mark.parametrize("delay", [0, 30, 120])
def test_a_double_click_decides_one_item_and_says_so(tab, site, delay):
    predictor = queue_of(tab, site, {"probabilities": UNSURE})
    tab.keyboard.press("2")
    tab.get_by_role("button", name=DECIDE).dblclick(delay=delay)
    expect(tab.get_by_role("status")).to_have_text("Recorded: first is dog.")
    expect(tab.get_by_role("alert")).to_have_count(0)
    assert decisions(predictor) == ["dog", None]


def test_one_key_a_choice_and_readable_metadata(tab, site):
    tab.set_viewport_size({"width": 320, "height": 700})
    letter = {"probabilities": UNSURE, "metadata": {"letter": "A long line. " * 40 + "\nYours"}}
    predictor = queue_of(tab, site, letter)
    assert tab.locator("pre.lines").evaluate("(e) => e.scrollWidth <= e.clientWidth")
    tab.keyboard.press("s")
    expect(tab.get_by_role("heading", name="second")).to_be_visible()
    tab.wait_for_load_state()
    tab.keyboard.type("nyak 1s\n")
    expect(tab.get_by_role("status")).to_have_text("Recorded: second is yak 1s.")
    tab.wait_for_load_state()
    tab.keyboard.type("13\n")
    expect(tab.get_by_text("Nothing waits for review")).to_be_visible()
    assert decisions(predictor) == ["fox", "yak 1s"]


def test_an_expired_sign_in_keeps_the_input(tab, site, watch):
    predictor = queue_of(tab, site, {"probabilities": UNSURE})
    tab.keyboard.press("2")
    tab.get_by_label("Note").fill("It barks.")
    tab.context.clear_cookies()
    with watch.refusal(401):
        press(tab, DECIDE)
        expect(tab.get_by_role("alert")).to_contain_text("Your sign-in has expired")
    with watch.refusal(401):
        tab.keyboard.type("wrong\n")
        expect(tab.get_by_role("alert")).to_contain_text("not valid")
    tab.keyboard.type(f"{predictor.key['secret']}\n")
    expect(tab.get_by_role("status")).to_contain_text("You are signed in again")
    press(tab, DECIDE)
    expect(tab.get_by_role("status")).to_have_text("Recorded: first is dog.")
    assert predictor.records()[0]["review"]["note"] == "It barks."


class TestUnderALock:
    @pytest.fixture
    def site(self, serve, new_database):
        return serve(new_database("sqlite"), database_timeout=0.5)

    def test_the_same_item_stays_with_its_input(self, tab, site, watch):
        predictor = queue_of(tab, site, {"probabilities": UNSURE})
        tab.keyboard.press("2")
        predictor.one({"id": "newest", "probabilities": UNSURE})
        with (
            closing(sqlite3.connect(site.database.url.removeprefix("sqlite:///"))) as other,
            watch.refusal(503),
        ):
            other.execute("BEGIN IMMEDIATE")
            press(tab, DECIDE)
            expect(tab.get_by_role("alert")).to_be_visible()
        expect(tab.get_by_role("heading", name="first")).to_be_visible()
        expect(tab.get_by_role("radio", name="dog")).to_be_checked()
        press(tab, DECIDE)
        expect(tab.get_by_role("status")).to_have_text("Recorded: first is dog.")
        assert decisions(predictor) == [None, "dog", None]
