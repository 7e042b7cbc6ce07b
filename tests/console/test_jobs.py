"""The jobs of an owner and an auditor, each from start to end in Chromium."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.console.samples import PETS_CSV, SURE, UPLOAD
from tests.console.steps import choose_file, fill, follow, row
from tests.support.browser import enter, press
from tests.support.data import classification, nine_pets, nine_residuals, simulated, unique

pytestmark = pytest.mark.usefixtures("watch")


def test_editing_rolling_back_retiring_and_reviving(tab, site):
    predictor = site.api.deploy(nine_pets())
    predictor.predict(SURE, [0.5, 0.5, 0])
    enter(tab, site, "calibrate", f"/console/predictors/{predictor.name}")
    follow(tab, "Policy and settings")
    fill(tab, max_size="1", spot_check="2%", extra_alphas="0,3; 50%", label_delay_seconds="3,600")
    tab.get_by_label("If it is oversized").select_option("review")
    tab.get_by_label("follow the outcomes").check()
    press(tab, "Show what would change")
    expect(row(tab, "Actions on recent traffic")).to_have_text(["2 accept", "1 accept, 1 review"])
    expect(row(tab, "Size on recent traffic")).to_have_text(["1.5 on average"] * 2)
    expect(tab.get_by_text("The kind of promise changes")).to_be_visible()
    assert site.api.get(predictor.path)["revision"] == 1
    tab.get_by_role("button", name="Make this change").dblclick()
    expect(tab.get_by_role("status")).to_contain_text("Revision 2 is in service")
    now = site.api.get(predictor.path)
    assert (now["adapt"], now["extra_alphas"], now["label_delay_seconds"]) == (True, [0.3, 0.5], 3600)
    assert (now["policy"]["spot_check"], now["policy"]["on_oversized"]) == (0.02, "review")

    follow(tab, "Roll back to this")
    press(tab, "Make this change")
    expect(tab.get_by_role("status")).to_contain_text("Revision 3 is in service")
    third, _, first = site.api.all(f"{predictor.path}/revisions")
    assert {name for name in first if first[name] != third[name]} == {"revision", "created_at", "created_by"}

    follow(tab, "Retire…")
    expect(row(tab, "Callers refused")).to_have_text(["0 of the last 2", "all, with 410"])
    press(tab, "Retire")
    expect(tab.get_by_role("heading", level=1)).to_contain_text("retired")
    follow(tab, "Revive")
    press(tab, "Put into service")
    expect(tab.get_by_role("status")).to_contain_text("Revision 4 is in service")


def test_a_weaker_promise_is_pointed_out_and_a_change_in_between_stops_the_form(tab, site, watch):
    predictor = site.api.deploy(body := nine_residuals(alpha=0.1))
    predictor.one(1)
    rows = [example | {"scale": 1} for example in body["examples"]]
    weaker = site.api.calibrate(body | {"alpha": 0.2, "score": "normalized_residual", "examples": rows})
    enter(tab, site, "calibrate", f"/console/calibrations/{weaker['id']}?predictor={predictor.name}")
    press(tab, "Put into service…")
    expect(tab.get_by_text("The promise drops from 90% to 80%.")).to_be_visible()
    expect(row(tab, "Score")).to_have_text(["absolute_residual", "normalized_residual"])
    expect(row(tab, "Callers refused")).to_have_text(["0 of the last 1", "1 of the last 1"])
    predictor.put(policy={"max_width": 5})
    with watch.refusal(412):
        press(tab, "Make this change")
        expect(tab.get_by_role("alert")).to_contain_text("someone changed")
    assert site.api.get(predictor.path)["calibration_id"] == predictor.calibration["id"]

    tab.reload()
    press(tab, "Make this change")
    expect(tab.get_by_role("status")).to_contain_text("Revision 3 is in service")
    tab.go_back()
    expect(tab.get_by_role("status")).to_contain_text("with these settings now")
    tab.go_back()
    expect(tab.get_by_text("as revision 3")).to_be_visible()
    expect(tab.get_by_role("status")).to_have_count(0)


def test_choosing_a_files_columns_from_lists(tab, site, watch):
    enter(tab, site, "calibrate", UPLOAD)
    choose_file(tab, PETS_CSV.replace("label,p_cat,p_dog,p_fox", '"sp""ecies",out0,out1,out2'))
    expect(tab.get_by_role("region", name="First rows").get_by_role("row").nth(1)).to_have_text(
        "cat0.93750.031250.03125"
    )
    expect(tab.get_by_label("Lower end")).to_be_hidden()
    fill(tab, model_version=(model := unique("model")), alpha="20%")
    with watch.refusal(422):
        press(tab, "Calibrate")
        expect(tab.get_by_role("alert")).to_contain_text("Choose the columns in the lists")
    tab.get_by_role("combobox", name="True label").select_option(label='sp"ecies')
    for place, name in enumerate(("cat", "dog", "fox")):
        tab.get_by_label(f"Class of out{place}").fill(name)
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("heading", level=1)).to_have_text(f"Calibration of {model}")
    (stored,) = site.api.all("/v1/calibrations", model_version=model)
    assert (stored["classes"], stored["threshold"]) == (["cat", "dog", "fox"], 0.5)


def test_an_upload_outlives_a_changed_file_and_an_expired_sign_in(tab, site, watch, tmp_path):
    key, file = enter(tab, site, "calibrate", UPLOAD), tmp_path / "big.csv"
    file.write_text("label,prediction\n1,2\n")
    tab.locator("[type=file]").set_input_files(file)
    expect(tab.get_by_role("region", name="First rows")).to_be_visible()
    tab.locator("[name=score]").select_option("absolute_residual")
    fill(tab, model_version=(model := unique("model")))
    file.write_text("label,prediction,note\n" + f"1,2,{'x' * 2000}\n" * 10_000)
    press(tab, "Calibrate")
    expect(tab.get_by_role("alert")).to_contain_text("big.csv has changed or moved")

    tab.locator("[type=file]").set_input_files(file)
    expect(tab.get_by_role("columnheader", name="note")).to_be_visible()
    tab.context.clear_cookies()
    with watch.refusal(401):
        press(tab, "Calibrate")
        expect(tab.get_by_role("alert")).to_contain_text("Your sign-in has expired")
    tab.keyboard.type(f"{key['secret']}\n")
    expect(tab.get_by_text("You are signed in again")).to_be_visible()
    press(tab, "Calibrate")
    expect(tab.get_by_role("heading", level=1)).to_have_text(f"Calibration of {model}")


def test_from_outcomes_to_an_alarm_to_a_recalibration(tab, site):
    predictor = site.api.deploy(simulated("absolute_residual", {}, np.random.default_rng(0), 200))
    predictor.predict(*({"id": i, "prediction": 0} for i in range(200)))
    key = enter(tab, site, "admin", f"/console/predictors/{predictor.name}")
    follow(tab, "Upload outcomes")
    choose_file(tab, "order,minutes\n" + "".join(f"{i},{1000 + i}\n" for i in range(200)))
    tab.get_by_role("combobox", name="True label").select_option(label="minutes")
    tab.get_by_label("Your item id").select_option(label="order")
    press(tab, "Record the outcomes")
    expect(tab.locator("#result")).to_contain_text("200 new or changed labels are recorded")

    tab.goto("/")
    alarm = tab.get_by_role("region", name="Open alarm").filter(has_text=predictor.name)
    (stored,) = site.api.all("/v1/alarms", predictor=predictor.name)
    expect(alarm).to_contain_text(f"began at about {stored['began_at'][:19].replace('T', ' ')}")
    alarm.get_by_role("link", name="Recalibrate").click()
    press(tab, "Recalibrate")
    expect(tab.get_by_role("status")).to_contain_text("does not serve this calibration yet")
    assert site.api.all("/v1/calibrations", model_version=predictor.model)[0]["warnings"] == []

    tab.goto("/")
    alarm.get_by_text("Acknowledge…").click()
    alarm.get_by_label("Note").fill("Roadworks")
    alarm.get_by_role("button").click()
    expect(tab.get_by_role("row").nth(1)).to_contain_text(
        re.compile(f"acknowledged.*{key['name']}.*Roadworks", re.S)
    )


def test_a_comparison_and_a_backtest_from_files(tab, site):
    enter(tab, site, "calibrate", "/console/calibrations")
    follow(tab, "Compare scores")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.dirichlet([0.3] * 3, 300), columns=["p_0", "p_1", "p_2"])
    frame = frame.assign(label=[rng.choice(3, p=p) for p in frame.to_numpy()], id=range(300))
    choose_file(tab, frame.to_csv(index=False))
    fill(tab, model_version=unique("model"))
    press(tab, "Compare")
    expect(tab.get_by_role("rowheader").filter(has_text="smallest")).to_have_text("lac smallest")

    tab.goto("/console/backtest")
    choose_file(tab, "prediction,label\n" + "".join(f"0,{rng.normal(0, 1 + i / 100)}\n" for i in range(2000)))
    fill(tab, calibrate_on="200")
    press(tab, "Run the backtest")
    fixed, adaptive = (tab.locator(".stat .figure").nth(place).inner_text() for place in (0, 1))
    assert float(fixed[:-1]) < 50 < 88 < float(adaptive[:-1])
    picture = tab.get_by_role("img", name="Coverage, fixed against adaptive")
    expect(picture.locator(".dot")).to_have_count(120)
    expect(picture.locator(".rival .dot")).to_have_count(60)


def test_picking_a_point_of_the_trade_off(tab, site):
    rng = np.random.default_rng(0)
    rows = [
        {"probabilities": p.tolist(), "label": int(rng.choice(3, p=p))}
        for p in rng.dirichlet([0.1] * 3, 2000)
    ]
    source = site.api.calibrate(classification(rows, range(3), condition_on="class"))
    enter(tab, site, "calibrate", f"/console/calibrations/{source['id']}")
    follow(tab, "How much could be automated")
    points = site.api.get(f"/v1/calibrations/{source['id']}/tradeoff")["points"]
    tab.locator("svg a").last.click()
    expect(tab.locator(".dot.picked")).to_have_count(1)
    press(tab, "Make this calibration")
    expect(tab.get_by_text("Error when accepted")).to_be_visible()
    made = site.api.all("/v1/calibrations", model_version=source["model_version"])[0]
    assert (made["alpha"], made["accepted"]["count"]) == (
        pytest.approx(points[-1]["error_at_most"], rel=0.01),
        points[-1]["count"],
    )


@pytest.mark.parametrize(("button", "read"), [("CSV", pd.read_csv), ("Parquet", pd.read_parquet)])
def test_downloading_a_search(tab, site, button, read):
    predictor = site.api.deploy(nine_pets())
    predictor.predict(*[SURE] * 30, [0.4, 0.3, 0.3])
    today = predictor.calibration["created_at"][:10]
    enter(
        tab,
        site,
        "audit",
        f"/console/audit?predictor=+{predictor.name}&action=accept&since={today}&until={today}",
    )
    with tab.expect_download() as download:
        tab.get_by_role("link", name=button).click()
    assert read(download.value.path())["action"].tolist() == ["accept"] * 30


def test_the_lab_reads_what_people_type_and_forgets_a_stale_prediction(tab, site, watch):
    enter(tab, site, "predict", "/lab")
    for p, n, none in [
        ("0,1", "10", "0.3487"),
        ("1%", "1", "0.9900"),
        ("0.00001", "1", "0.999990"),
        ("0.5", "10,000", "5.01e-3011"),
    ]:
        fill(tab, errors="2", p=p, n=n)
        expect(tab.get_by_label("Your prediction: errors")).to_be_empty()
        press(tab, "Step")
        expect(tab.locator("#none")).to_have_text(none)
    fill(tab, p="2")
    with watch.refusal(422):
        press(tab, "Step")
        expect(tab.get_by_role("alert")).to_have_text("p must lie between 0 and 1, such as 0.1 or 10%.")
    tab.context.set_offline(True)
    press(tab, "Step")
    expect(tab.get_by_role("alert")).to_contain_text("The service did not answer")
    watch.faults.clear()
