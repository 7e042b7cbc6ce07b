"""What people do under a sub-path, in Chromium. Any request that leaves the sub-path fails the test."""

import pytest
from playwright.sync_api import expect

from tests.console.samples import PETS_CSV
from tests.support.browser import Watch, chromium, press
from tests.support.console import COOKIE
from tests.support.data import unique


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def tab(browser, proxy):
    with browser.new_context(ignore_https_errors=True) as context:
        tab = context.new_page()
        watch = Watch(tab, proxy.url)
        yield tab
        assert watch.faults == []


def sign_in(tab, server, url):
    tab.goto(url)
    tab.get_by_label("Key").fill(server.admin_key)
    press(tab, "Sign in")
    expect(tab).to_have_url(url)


def test_signing_in_using_the_lab_and_signing_out(tab, server, proxy):
    sign_in(tab, server, f"{proxy.url}/lab")
    press(tab, "Step")
    expect(tab.locator("#none")).to_have_text("0.3487")
    press(tab, "Sign out")
    expect(tab).to_have_url(f"{proxy.url}/sign-in")
    assert tab.context.cookies() == []


def test_the_cookie_of_another_coverset_on_the_host_does_no_harm(tab, server, proxy):
    tab.context.add_cookies([{"name": COOKIE, "value": "another", "url": f"{proxy.origin}/"}])
    sign_in(tab, server, f"{proxy.url}/console/planner")


def test_uploading_a_calibration(tab, server, proxy):
    model = unique("model")
    sign_in(tab, server, f"{proxy.url}/")
    tab.get_by_role("link", name="Calibrations").click()
    tab.get_by_role("link", name="New calibration").click()
    tab.wait_for_url(f"{proxy.url}/console/calibrations/new")
    tab.get_by_label("Model version").fill(model)
    tab.get_by_label("Alpha").fill("0.2")
    file = {"name": "pets.csv", "mimeType": "text/csv", "buffer": PETS_CSV.encode()}
    tab.get_by_label("File of held-out examples").set_input_files(file)
    expect(tab.get_by_role("region", name="First rows")).to_be_visible()
    press(tab, "Calibrate")
    expect(tab.get_by_role("heading", level=1)).to_have_text(f"Calibration of {model}")


def test_trying_out_the_api_reference(tab, server, proxy):
    tab.goto(f"{proxy.url}/docs")
    press(tab, "Authorize")
    tab.locator(".modal-ux input").fill(server.admin_key)
    press(tab, "Apply credentials")
    tab.locator(".modal-ux .close-modal").click()

    tab.locator('.opblock-get [data-path="/v1/keys"]').click()
    press(tab, "Try it out")
    press(tab, "Execute")
    expect(tab.locator(".live-responses-table .response .response-col_status")).to_have_text("200")
    expect(tab.locator(".curl-command")).to_contain_text(f"{proxy.url}/v1/keys")
