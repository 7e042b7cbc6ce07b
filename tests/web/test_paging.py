"""Lists: newest first, and stable while others write."""

import pytest

from tests.support.data import nine_residuals, unique
from tests.support.load import Load
from tests.support.replies import problem


def calibrations(api):
    model = unique("model")
    return (
        "/v1/calibrations",
        {"model_version": model},
        "id",
        lambda i: api.calibrate(nine_residuals(model_version=model, alpha=1 / (i + 2))),
    )


def predictors(api):
    return "/v1/predictors", {}, "name", lambda _: api.deploy(nine_residuals()).put()


def revisions(api):
    predictor = api.deploy(nine_residuals())
    return f"{predictor.path}/revisions", {}, "revision", lambda i: predictor.put(policy={"max_width": i + 1})


def predictions(api):
    predictor = api.deploy(nine_residuals())
    return "/v1/predictions", {"predictor": predictor.name}, "id", predictor.one


@pytest.mark.parametrize("listing", [calibrations, predictors, revisions, predictions])
def test_a_write_between_pages_shifts_nothing(api, listing):
    path, filters, key, create = listing(api)
    made = [create(i)[key] for i in range(6)]
    pages, seen = api.pages(path, limit=2, **filters), []
    for i in range(3):
        seen += [item[key] for item in next(pages)]
        create(6 + i)
    assert seen == made[::-1]


@pytest.mark.parametrize("listing", [calibrations, predictors, revisions, predictions])
def test_a_bad_limit_or_cursor_is_refused(api, listing):
    path, *_ = listing(api)
    for name, value in [("limit", 0), ("limit", 1001), ("limit", "ten"), ("cursor", "not a cursor")]:
        problem(api.client.get(path, params={name: value}), 422, mentions=[name])


def test_a_predictor_revised_between_pages_is_still_listed_once(api):
    older, newer = api.deploy(nine_residuals()), api.deploy(nine_residuals())
    pages = api.pages("/v1/predictors", limit=1)
    assert next(pages)[0]["name"] == newer.name
    older.put(policy={"max_width": 1})
    assert next(pages)[0]["name"] == older.name


def test_pages_hold_100_by_default_and_may_end_inside_a_request(api):
    predictor = api.deploy(nine_residuals())
    assert api.get("/v1/predictions", predictor=predictor.name) == {"items": [], "next": None}
    made = predictor.predict(*range(130)) + predictor.predict(*range(70))
    pages = list(api.pages("/v1/predictions", predictor=predictor.name))
    assert [len(page) for page in pages] == [100, 100]
    assert [record["id"] for page in pages for record in page] == [p["id"] for p in reversed(made)]


def test_paging_under_load_repeats_nothing_and_skips_nothing_already_stored(api):
    predictor = api.deploy(nine_residuals())
    with Load(predictor, callers=4) as load:
        load.wait_for(100)
        before = {prediction["id"] for prediction in list(load.answered)}
        seen = [record["id"] for record in predictor.records(limit=17)]
    assert len(seen) == len(set(seen))
    assert before <= set(seen)
