"""The API reference works in Chromium as it is filled in, on a service that holds the demo."""

import pytest
from playwright.sync_api import expect

from app.demo import tour
from app.inputs.request_body import MULTIPART
from app.web.examples import examples
from tests.support.browser import Watch, chromium, press
from tests.support.server import Server

FORMS = {example.path: example for example in examples() if example.media_type == MULTIPART}
PREDICT = "/v1/predictors/{name}/predict"
PLAIN_RULE = {
    "tie_rule": "inclusive",
    "control": "coverage",
    "weighted": False,
    **dict.fromkeys(("condition_on", "confidence", "per_unit", "only", "bounds", "description")),
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def demo(new_database):
    with Server(new_database("sqlite"), admin_key=None) as server:
        tour.run(server.url, None)
        yield server


@pytest.fixture
def tab(browser, demo):
    with browser.new_context() as context:
        tab = context.new_page()
        watch = Watch(tab, demo.url)
        tab.goto(f"{demo.url}/docs")
        yield tab
        assert watch.faults == []


def try_out(tab, method, path):
    tab.locator(f'.opblock-{method} [data-path="{path}"]').click()
    press(tab, "Try it out")


def field(tab, name):
    return tab.locator(f'tr[data-property-name="{name}"]')


def open_form(tab, path, text=None):
    try_out(tab, "post", path)
    tab.get_by_label("Request content type").select_option(MULTIPART)
    file = {"name": "rows.csv", "mimeType": "text/csv", "buffer": (text or FORMS[path].body["file"]).encode()}
    field(tab, "file").locator("input").set_input_files(file)


def execute(tab):
    with tab.expect_response(lambda response: "/v1/" in response.url, timeout=15_000) as sent:
        press(tab, "Execute")
    assert sent.value.ok, sent.value.text()
    return sent.value.json()


def add_elements(tab, name, *texts):
    for text in texts:
        field(tab, name).get_by_role("button", name="Add").click()
        field(tab, name).locator("input[type=text]").last.fill(text)
        wait_for_typing(tab)


def wait_for_typing(tab):
    """Swagger UI takes in a text 350 ms after its last change, and shows no sign of having done so."""
    tab.wait_for_timeout(600)


def test_predict_comes_first_and_works_untouched(tab):
    expect(tab.locator(".info ol li")).to_contain_text(["Calibrate", "Publish", "Predict"])
    expect(tab.locator(".opblock [data-path]").first).to_have_attribute("data-path", PREDICT)
    try_out(tab, "post", PREDICT)
    assert [each["set"] for each in execute(tab)["predictions"]] == [[3], [1, 7], []]


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("post", "/v1/calibrations"),
        ("post", "/v1/predictors/{name}/outcomes"),
        ("get", "/v1/predictors/{name}/report"),
        ("get", "/v1/plan"),
    ],
)
def test_other_presets_work_untouched(tab, method, path):
    try_out(tab, method, path)
    execute(tab)


@pytest.mark.parametrize("path", FORMS)
def test_a_form_needs_only_its_file_and_sends_no_option(tab, demo, path):
    open_form(tab, path)
    reply = execute(tab)
    assert {name: reply[name] for name in PLAIN_RULE if name in reply}.items() <= PLAIN_RULE.items()

    document = demo.api.get("/openapi.json")
    content = document["paths"][path]["post"]["requestBody"]["content"][MULTIPART]
    form = document["components"]["schemas"][content["schema"]["$ref"].rpartition("/")[2]]
    command = tab.locator(".curl-command pre").inner_text()
    assert "?" not in command
    for name in form["properties"].keys() - form["required"]:
        default = str(form["properties"][name].get("default", "")).lower()
        assert f"-F '{name}={default.replace('[]', '')}'" in command or f"-F '{name}=" not in command, command


def test_options_that_a_person_fills_in_arrive(tab):
    open_form(tab, "/v1/calibrations", 'probabilities,label\n"[0.9, 0.1]",b\n"[0.2, 0.8]","a, c"\n')
    add_elements(tab, "classes", "b", "a, c")
    field(tab, "condition_on").locator("select").select_option("class")
    reply = execute(tab)
    assert (reply["classes"], reply["condition_on"]) == (["b", "a, c"], "class")


def test_bounds_that_a_person_fills_in_arrive(tab):
    open_form(tab, "/v1/calibrations", "prediction,label\n3,4\n5,3\n")
    for name, text in ("score", "absolute_residual"), ("bounds", "[0, null]"):
        field(tab, name).locator("input[type=text]").fill(text)
        wait_for_typing(tab)
    assert execute(tab)["bounds"] == [0, None]


def test_extras_that_a_person_chooses_arrive(tab):
    open_form(tab, PREDICT)
    field(tab, "include").locator("select").select_option(["classes", "p_values"])
    reply = execute(tab)
    assert len(reply["classes"]) == len(reply["predictions"][0]["p_values"]) == 10
