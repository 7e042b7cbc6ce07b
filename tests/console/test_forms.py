"""Forms as a browser without JavaScript sends them."""

import numpy as np
import pytest

from tests.console.samples import PETS_CSV, SURE, UNSURE, UPLOAD, reviewed
from tests.support import methods
from tests.support.console import Visitor, page, sent_to, text
from tests.support.data import nine_pets, nine_residuals, simulated, unique


def upload(visitor, content=PETS_CSV, path=UPLOAD, **fields):
    form = {"model_version": unique("model"), "alpha": "0.2", "score": "lac", "classes": "", "predictor": ""}
    return visitor.request("POST", path, data=form | fields, files={"file": ("a.csv", content)})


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
    [("alpha", "ten"), ("predictor", "my pets"), ("classes", "[cat"), ("columns", "y"), ("score", "best")],
)
def test_a_refused_upload_names_the_field_and_stores_nothing(admin, field, value):
    before = admin.server.database.counts()
    assert field in refusal(upload(admin, **{field: value}))
    assert admin.server.database.counts() == before


def test_an_upload_that_is_no_form_or_has_no_rows_is_refused(admin):
    page(upload(admin, ""), 400, 422)
    page(admin.request("POST", UPLOAD, json=nine_residuals()), 400, 415)
    page(admin.post(UPLOAD, alpha="0.1"), 400, 415)


def test_an_upload_serves_at_once_only_under_a_new_name_and_without_warnings(admin):
    api, name, other = admin.server.api, unique("pets"), unique("pets")
    clean = "label,prediction\n" + "".join(f"{i},0\n" for i in range(9))
    assert "does not serve" not in text(
        admin.see(sent_to(upload(admin, clean, score="upper_bound", predictor=name)))
    )
    for predictor, alpha in ((name, "0.3"), (other, "1%")):
        held = admin.see(sent_to(upload(admin, clean, score="upper_bound", predictor=predictor, alpha=alpha)))
        assert f"{predictor} does not serve this calibration yet" in text(held)
        assert held.main.select_one("[name=predictor]")["value"] == predictor
    assert "Too few examples" in held.text
    assert (
        api.get(f"/v1/predictors/{name}")["revision"],
        api.client.get(f"/v1/predictors/{other}").status_code,
    ) == (1, 404)


def test_a_known_file_says_that_its_description_was_not_kept(admin):
    model = unique("model")
    first, again = (
        admin.see(sent_to(upload(admin, model_version=model, description=d))) for d in ("One", "Two")
    )
    assert ("was not kept" in text(first), "was not kept" in text(again), "Two" in text(again)) == (
        False,
        True,
        False,
    )


def test_a_calibration_that_does_not_fit_the_predictor_is_refused_before_and_at_the_change(admin):
    numbers, pets = admin.server.api.deploy(nine_residuals()), admin.server.api.calibrate(nine_pets())
    for name, status in ((numbers.name, 409), ("a/b", 422)):
        fields = {"predictor": name, "calibration_id": pets["id"]}
        assert "predictor" in refusal(admin.get("/console/change", **fields), status)
        assert "predictor" in refusal(admin.post("/console/change", **fields, etag='"1"'), status)
    assert admin.server.api.get(numbers.path)["revision"] == 1


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({}, "Choose the columns in the lists"),
        ({"column.label": "0"}, "Choose the columns in the lists"),
        ({"column.label": "7"}, "choose the file again"),
        ({"headers": "{"}, "choose the file again"),
        ({"column.probabilities": "each", "class.1": "a", "class.2": "a"}, "a different class"),
        ({"column.probabilities": "each"}, "a different class"),
    ],
)
def test_a_fault_in_the_columns_points_to_the_lists_and_never_to_json(admin, fields, said):
    found = refusal(upload(admin, "kind,x,y\ncat,0.9,0.1\n", **{"headers": '["kind", "x", "y"]'} | fields))
    assert (said in found, "columns=" in found, "`columns`" in found) == (True, False, False), found


@pytest.mark.parametrize(
    ("score", "form", "label"),
    [
        ("lac", {"label": "other", "other": "3"}, 3),
        ("multilabel", {"label": ["0", "2", "2"]}, [0, 2]),
        ("multilabel", {"label": "none"}, []),
        ("absolute_residual", {"label": "-1.5e3"}, -1500),
        ("absolute_residual", {"label": " 1,5"}, 1.5),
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
    for waiting, labels in [
        (unsure, ["", "3", "-1", "cat", "other"]),
        (number, ["", "nan", "1e999", "1,500"]),
    ]:
        path = f"/console/reviews/{waiting['id']}"
        for label in labels:
            assert "label" in refusal(admin.post(path, label=label)), label
        assert "note" in refusal(admin.post(path, label="1", note="a\0"))
        assert sent_to(admin.post(path, label="1")) == sent_to(admin.post(path, label="1"))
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


def test_a_refused_decision_comes_back_as_the_same_item_with_the_same_input(admin):
    predictor = reviewed(admin.server.api)
    mine, _ = predictor.predict(*({"id": name, "probabilities": UNSURE} for name in ("mine", "newer")))
    found = page(admin.post(f"/console/reviews/{mine['id']}", label="new", note="It hums."), 422)
    kept = [found.select_one(selector)["value"] for selector in ("[checked]", "[name=note]")]
    assert (text(found.h2), kept) == ("mine", ["new", "It hums."])


def test_a_form_after_the_sign_in_has_expired_says_so_and_can_be_sent_again(admin):
    waiting = reviewed(admin.server.api).one(UNSURE)
    found = page(Visitor(admin.server, "old").post(f"/console/reviews/{waiting['id']}", label="0"), 401)
    assert ("has expired" in text(found), found.main.form["target"]) == (True, "_blank")


def previewed(admin, content, **fields):
    files = {"file": ("rows.csv", content)}
    return page(admin.request("POST", UPLOAD, data={"step": "columns", **fields}, files=files))


def test_choices_follow_their_columns_into_a_file_with_another_order(admin):
    before = {"headers": '["truth", "a", "b"]', "column.label": "0", "column.probabilities": "each"}
    found = previewed(admin, b"b,a,truth\n0.2,0.8,cat\n", **before, **{"class.1": "cat", "class.2": "dog"})
    assert text(found.select_one("[name='column.label'] [selected]")) == "truth"
    assert [found.select_one(f"[name='class.{i}']").get("value", "") for i in range(3)] == ["dog", "cat", ""]


@pytest.mark.parametrize(("rows", "cause"), [(b"", "no rows"), (b"1,2\n3,4,5\n6,7\n", "ine 3")])
def test_a_preview_says_why_it_shows_no_rows(admin, rows, cause):
    assert cause in text(previewed(admin, b"prediction,label\n" + rows).find(id="columns"))
