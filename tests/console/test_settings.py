"""The jobs of an operator, each from start to end in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.console.steps import fill, follow, row
from tests.support.browser import enter, press
from tests.support.data import nine_residuals, unique
from tests.support.projects import with_headers
from tests.support.system import free_port

pytestmark = pytest.mark.usefixtures("watch")


def test_managing_keys_and_webhooks(tab, site):
    enter(tab, site, "admin", "/")
    follow(tab, "Settings")
    fill(tab, name=(name := unique("key")))
    tab.get_by_label("audit:").check()
    tab.get_by_role("button", name="Make the key").dblclick()
    headers = {"Authorization": f"Bearer {tab.locator('#result code').inner_text()}"}
    assert site.anonymous.get("/v1/alarms", headers=headers).status_code == 200
    (listed := tab.get_by_role("row").filter(has_text=name)).get_by_text("Revoke…").click()
    listed.get_by_role("button").click()
    expect(listed).to_contain_text("Revoked")
    assert site.anonymous.get("/v1/alarms", headers=headers).status_code == 401

    follow(tab, "Webhooks")
    fill(tab, url=f"http://127.0.0.1:{free_port()}/")
    press(tab, "Make the webhook")
    expect(tab.locator("#result code")).to_contain_text("whsec_")
    follow(tab, "See and test")
    press(tab, "Send a test")
    expect(tab.get_by_role("rowheader")).to_have_text("webhook.test")
    follow(tab, "Webhooks")
    tab.get_by_text("Delete…").click()
    press(tab, "Delete")
    expect(tab.get_by_role("row")).to_have_count(0)


def test_making_a_project_and_erasing_a_person_in_it_alone(tab, site):
    enter(tab, site, None, "/console/teams")
    fill(tab, name=(project := unique("team")), keep_days="90")
    press(tab, "Show what would change")
    expect(tab.locator("#result")).to_contain_text("can never be renamed or removed")
    assert project not in [each["name"] for each in site.api.all("/v1/projects")]
    press(tab, "Confirm")
    expect(row(tab, project)).to_have_text("for 90 days")

    person, inside = unique("person"), with_headers(site.api, {"Coverset-Project": project})
    for api in (site.api, inside):
        api.deploy(nine_residuals()).one({"prediction": 1, "unit": person})
    tab.get_by_role("combobox", name="Project").select_option(project)
    press(tab, "Switch")
    follow(tab, "Settings")
    follow(tab, "Erasure")
    fill(tab, name=person)
    press(tab, "Count their records")
    expect(tab.locator("#result")).to_contain_text("this would change predictions: 1")
    assert len(inside.all("/v1/predictions", unit=person)) == 1
    press(tab, "Erase for good")
    expect(tab.get_by_role("region", name="Receipts")).to_contain_text("predictions: 1")
    assert [len(api.all("/v1/predictions", unit=person)) for api in (site.api, inside)] == [1, 0]
    assert person not in tab.url + site.logs()
