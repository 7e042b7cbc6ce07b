"""Forms as a browser without JavaScript sends them."""

import numpy as np
import pytest

from tests.console.samples import PETS_CSV, SURE, UNSURE, UPLOAD, reviewed
from tests.support import methods
from tests.support.console import page, sent_to, text
from tests.support.data import nine_pets, nine_residuals, simulated, unique


def upload(visitor, content=PETS_CSV, **fields):
    form = {"model_version": unique("model"), "alpha": "0.2", "score": "lac", "classes": "", "predictor": ""}
    return visitor.request("POST", UPLOAD, data=form | fields, files={"file": ("a.csv", content)})


def refusal(response, status=422):
    return text(page(response, status).find(role="alert"))


@pytest.mark.parametrize(
    ("typed", "classes"), [("1, 0", [1, 0]), ("01,1", ["01", "1"]), ("[false, true]", [False, True])]
)
def test_typed_classes_keep_their_order_and_kind(admin, typed, classes):
    a, b = (str(name).lower() for name in classes)
    path = sent_to(upload(admin, f"label,p_{a},p_{b}\n{a},0.75,0.25\n", classes=typed))
    assert repr(admin.server.api.get(path.replace("/console", "/v1"))["classes"]) == repr(classes)


@pytest.mark.parametrize(
    ("field", "value"),
    [("alpha", "10%"), ("predictor", "my pets"), ("classes", "[cat"), ("columns", "y"), ("score", "best")],
)
def test_a_refused_upload_names_the_field_and_stores_nothing(admin, field, value):
    before = admin.server.database.counts()
    assert field in refusal(upload(admin, **{field: value}))
    assert admin.server.database.counts() == before


def test_an_upload_that_is_no_form_or_has_no_rows_is_refused(admin):
    page(upload(admin, ""), 400, 422)
    page(admin.request("POST", UPLOAD, json=nine_residuals()), 400, 415)
    page(admin.post(UPLOAD, alpha="0.1"), 400, 415)


def test_an_upload_changes_an_existing_predictor_only_once_its_page_was_seen(admin):
    api, name = admin.server.api, unique("pets")
    upload(admin, predictor=name)
    held = page(admin.get(sent_to(upload(admin, predictor=name, alpha="0.01"))))
    assert api.get(f"/v1/predictors/{name}")["revision"] == 1
    assert "Too few examples" in held.text
    assert held.main.form.input["value"] == name
    admin.post(held.main.form["action"], predictor=name)
    assert api.get(f"/v1/predictors/{name}")["revision"] == 2


def test_a_calibration_that_does_not_fit_the_predictor_is_kept_and_can_go_behind_another(admin):
    api, name = admin.server.api, unique("pets")
    numbers = api.deploy(nine_residuals())
    path, _, query = sent_to(upload(admin, predictor=numbers.name)).partition("?")
    assert query == f"predictor={numbers.name}"
    page(admin.post(path, predictor=numbers.name), 409)
    assert api.get(numbers.path)["revision"] == 1
    assert "predictor" in refusal(admin.post(path, predictor="a/b"))
    assert sent_to(admin.post(path, predictor=name)) == path
    assert path.endswith(api.get(f"/v1/predictors/{name}")["calibration_id"])


@pytest.mark.parametrize(
    ("score", "form", "label"),
    [
        ("lac", {"label": "other", "other": "3"}, 3),
        ("multilabel", {"label": ["0", "2", "2"]}, [0, 2]),
        ("multilabel", {}, []),
        ("absolute_residual", {"label": "-1.5e3"}, -1500),
    ],
)
def test_a_decision_is_stored_as_the_api_would_store_it(admin, score, form, label):
    rng = np.random.default_rng(0)
    predictor = reviewed(admin.server.api, simulated(score, {}, rng, 2))
    waiting = predictor.one(*methods.rows(score, {}, rng, 1, labelled=False))
    sent_to(admin.post(f"/console/reviews/{waiting['id']}", **form))
    assert admin.server.api.record(waiting)["review"]["label"] == label
    assert waiting["id"] in text(admin.see("/console/reviews", predictor=predictor.name, status="resolved"))


def test_a_bad_decision_is_refused_and_the_first_good_one_stands(admin):
    api = admin.server.api
    sure, unsure = reviewed(api, nine_pets()).predict(SURE, UNSURE)
    number = reviewed(api, nine_residuals(alpha=0.01)).one(1)
    for waiting, labels in [(unsure, ["", "3", "-1", "cat", "other"]), (number, ["", "nan", "1e999", "1,5"])]:
        path = f"/console/reviews/{waiting['id']}"
        for label in labels:
            assert "label" in refusal(admin.post(path, label=label)), label
        assert "note" in refusal(admin.post(path, label="1", note="a\0"))
        sent_to(admin.post(path, label="1"))
        assert "decided by" in refusal(admin.post(path, label="0"), 409)
    assert [api.record(waiting)["review"]["label"] for waiting in (unsure, number)] == ["dog", 1]
    assert "not up for review" in refusal(admin.post(f"/console/reviews/{sure['id']}", label="0"), 409)


def test_skipping_goes_round_the_queue_and_shows_no_outcome(admin):
    predictor = reviewed(admin.server.api)
    predictor.label(predictor.predict(*({"id": i, "probabilities": UNSURE} for i in "ab")), ["fox", "fox"])
    path = f"/console/reviews?predictor={predictor.name}"
    for item in "bab":
        found = admin.see(path)
        assert text(found.h2) == item
        assert found.find(class_="badge", string="true") is None
        path = found.find("a", string="Skip")["href"]
