"""A client that is generated from the OpenAPI document does what its user means."""

import re
from datetime import UTC, datetime

import pytest

from app.inputs.files.formats import MEDIA_TYPES
from tests.support.data import PETS, named, nine_pets, nine_residuals, unique, with_column
from tests.support.files import saved
from tests.support.generated import SETTINGS, GeneratedClient, generate
from tests.support.replies import ok

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def server(shared_server):
    return shared_server(webhook_hosts="127.0.0.1")


@pytest.fixture
def api(server):
    return server.api


@pytest.fixture(scope="module")
def package(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    done = generate(server, folder, "--config", SETTINGS, "--fail-on-warning")
    assert done.returncode == 0, done.stdout + done.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield


@pytest.fixture
def call(package, server):
    client = GeneratedClient(server)
    with client.http:
        yield client


@pytest.fixture
def models(call):
    return call.models


def table(call, body):
    return call.file(saved("a.csv", body["examples"], body["classes"]).decode())


@pytest.mark.slow
def test_without_settings_the_generator_warns_only_of_bare_files(server, tmp_path):
    done = generate(server, tmp_path)
    assert done.returncode == 0, done.stderr
    unindented = re.findall(r"^[^\s{}].*", done.stdout + done.stderr, re.MULTILINE)
    said = {
        line for line in unindented if not line.startswith(("Generating", "WARNING", "Warning", "If you"))
    }
    assert said == {f"Unsupported content type {media_type}" for media_type in MEDIA_TYPES}


def test_every_operation(call, models, api):
    model, name = unique("model"), unique("predictor")
    assert call("alive")["status"] == call("ready")["status"] == "ok"
    assert "coverset_database_up" in call("get_metrics")
    assert call("plan", alpha=0.1, n=99).k == 90
    assert call("lab_errors", p=0.1, n=30).expected_errors == 3
    fractions = models.SplitFieldsFractions.from_dict({"a": 0.5, "b": 0.5})
    assert len(call("split", body=models.SplitFields(fractions=fractions, units=["u", 2])).assignments) == 2

    examples = [models.Example.from_dict(example) for example in nine_pets()["examples"]]
    recipe = {"alpha": 0.2, "classes": PETS, "examples": examples}
    new = models.NewComparison(model_version=unique("model"), scores=["lac", models.Aps()], **recipe)
    new.examples = [models.Example.from_dict(example) for example in named(nine_pets())["examples"]]
    comparison = call("create_comparison", body=new)
    assert call("get_comparison", comparison.id) == comparison
    assert call("list_comparisons", model_version=new.model_version).items == [comparison]

    new = models.NewCalibration(model_version=model, score=models.Lac(), **recipe)
    calibration = call("create_calibration", body=new)
    assert calibration.to_dict() == api.get(f"/v1/calibrations/{calibration.id}")
    assert call("get_calibration", calibration.id) == calibration
    assert call("list_calibrations", model_version=model).items == [calibration]
    first = call("list_examples", calibration.id, limit=5)
    rest = call("list_examples", calibration.id, cursor=first.next_)
    assert [example.label for example in first.items + rest.items] == [example.label for example in examples]

    policy = models.Policy(on_empty=models.PolicyOnEmpty.REVIEW)
    put = call.respond("put_predictor", name, body=models.PredictorChange(calibration.id, policy))
    assert call("get_predictor", name) == put.parsed
    assert put.parsed in call("list_predictors").items
    assert [revision.revision for revision in call("list_revisions", name).items] == [1]

    items = [models.Item(id="sure", probabilities=[1, 0, 0]), models.Item(probabilities=[0.4, 0.3, 0.3])]
    request = {"body": models.PredictRequest(model, items), "idempotency_key": "once"}
    sure, unsure = call("predict", name, **request).predictions
    assert (sure.set_, unsure.action) == (["cat"], "review")
    assert call("predict", name, **request).predictions == [sure, unsure]
    assert call("replay_prediction", sure.id).matches
    assert [record.id for record in call("list_reviews", predictor=name).items] == [unsure.id]
    assert call("decide_review", unsure.id, body=models.NewReview("dog")).label == "dog"

    outcomes = [models.Outcome("cat", item_id="sure"), models.Outcome("dog", prediction_id=unsure.id)]
    assert call("record_outcomes", name, body=models.OutcomeFields(outcomes)).recorded == 2
    covered = call("list_predictions", predictor=name, covered=True, since=LONG_AGO)
    assert covered.items == [call("get_prediction", sure.id)]
    assert call("report", name).coverage.estimate == 0.5
    assert call("recalibrate", name, body=models.Recalibration(since=LONG_AGO)).threshold == "Infinity"
    for export_format in models.ExportPredictionsFormat:
        exported = call.respond("export_predictions", predictor=name, format_=export_format)
        assert (exported.status_code, bool(exported.content)) == (200, True)
    assert sum(day.predictions for day in call("list_prediction_days", predictor=name).items) == 2
    assert call("get_checkpoint").format_ == 1

    key = call("create_key", body=models.NewKey(unique("key"), [models.NewKeyScopesItem.AUDIT]))
    call("revoke_key", key.id)
    assert next(listed for listed in call("list_keys").items if listed.id == key.id).revoked_at
    receipt = call("erase", body=models.Person(item_id="sure"))
    assert (call("list_erasures").items[0], call("get_prediction", sure.id).erased) == (receipt, True)
    assert call("put_project", name, body=models.ProjectChange(keep_days=30)).expiring == 0
    assert call("list_projects").items[0].keep_days == 30
    assert call("get_tradeoff", calibration.id).points[-1].share == 1
    trial = models.NewBacktest(model_version=model, score=models.Lac(), calibrate_on=5, **recipe)
    assert call("run_backtest", body=trial).predictions == 4
    assert call("list_adjustments", name).items == []
    change = models.PredictorChange(calibration.id)
    assert call("put_predictor", name, body=change, dry_run=True).after.target == 0.8
    assert (
        call("list_calibration_slices", calibration.id).items == call("list_report_slices", name).items == []
    )
    missed = call("predict", name, body=models.PredictRequest(model, items[:1] * 200)).predictions
    call("record_outcomes", name, body=models.OutcomeFields([models.Outcome("dog", p.id) for p in missed]))
    (alarm,) = call("list_alarms", predictor=name).items
    assert call("acknowledge_alarm", alarm.id, body=models.Acknowledgement()) == call("get_alarm", alarm.id)
    events = [models.NewWebhookEventsItem.ALARM_FIRED]
    webhook = call("create_webhook", body=models.NewWebhook(f"{api.client.base_url}/healthz", events))
    assert call("test_webhook", webhook.id).id == call("list_deliveries", webhook.id).items[0].id
    call("delete_webhook", call("list_webhooks").items[0].id)
    call("retire_predictor", name, if_match=put.headers["ETag"])
    assert call.respond("predict", name, body=request["body"]).parsed.code is models.ProblemCode.RETIRED

    paths = api.get("/openapi.json")["paths"].values()
    assert call.called == {operation["operationId"] for path in paths for operation in path.values()}


@pytest.mark.parametrize(
    "body",
    [
        nine_pets(tie_rule="randomized", assume_missing_at_random=True, description="Kept", confidence=0.5),
        with_column(nine_pets(weighted=True), "weight", range(1, 10)),
        with_column(
            nine_pets(condition_on="group", score={"name": "raps", "penalty": 0.5}), "group", ["a"] * 9
        ),
        with_column(nine_pets(per_unit="max"), "unit", range(9)),
    ],
)
def test_from_changes_only_what_is_set(call, models, api, body):
    source = api.calibrate(body)
    made = call("create_calibration", body=models.FromCalibration(source["id"], alpha=0.4))
    assert made.to_dict() == ok(api.try_calibrate({"from": source["id"], "alpha": 0.4}), 200)


def test_a_new_revision_and_a_recalibration_keep_what_is_left_out(call, models, api):
    body = with_column(nine_pets(per_unit="max"), "unit", range(9))
    predictor = api.deploy(body, policy={"max_size": 1, "on_empty": "review"}, label_delay_seconds=60)
    before = api.get(predictor.path)
    after = call("put_predictor", predictor.name, body=models.PredictorChange(predictor.calibration["id"]))
    assert after.to_dict() == before

    predictor.label(predictor.predict([1, 0, 0]), ["cat"])
    assert call("recalibrate", predictor.name, body=models.Recalibration()).per_unit == "max"
    assert call("recalibrate", predictor.name, body=models.Recalibration(per_unit=None)).per_unit is None


@pytest.mark.parametrize("classes", [PETS, [2, 0, -1], ["007", "1", "true"], ["[a]", 'b"', "Zoë"]])
def test_a_form_gives_the_same_calibration_as_json(call, models, api, classes):
    body = nine_pets(classes, score={"name": "raps", "penalty": 0.5, "own_mass": "full"})
    text = table(call, body).payload.decode().replace("label", "truth")
    form = models.NewCalibrationForm(
        call.file(text),
        body["model_version"],
        0.2,
        models.Raps.from_dict(body["score"]),
        classes=classes,
        columns=models.NewCalibrationFormColumns.from_dict({"label": "truth"}),
        decimal=models.NewCalibrationFormDecimal("."),
    )
    assert call("create_calibration", body=form).digest == ok(api.try_calibrate(body), 200)["digest"]


def test_boolean_classes_in_a_form(call, models):
    file = call.file("label,probabilities\ntrue,0.9\nfalse,0.2\n")
    form = models.NewCalibrationForm(file, unique("model"), 0.4, "lac", classes=[False, True])
    assert repr(call("create_calibration", body=form).classes) == "[False, True]"


@pytest.mark.parametrize("names", [["lac"], ["aps"], ["lac", "aps", "margin"]])
def test_scores_in_a_form(call, models, names):
    body, scores = named(nine_pets()), [models.Aps() if name == "aps" else name for name in names]
    form = models.NewComparisonForm(table(call, body), body["model_version"], 0.2, scores, classes=PETS)
    assert sorted(r.score["name"] for r in call("create_comparison", body=form).results) == sorted(names)


def test_items_and_outcomes_in_a_form_and_as_a_bare_file(call, models, api):
    predictor = api.deploy(nine_pets())
    name, model = predictor.name, predictor.model
    items = call.file("key,p_cat,p_dog,p_fox\na,1,0,0\n")
    form = models.PredictRequestForm(
        items,
        model,
        include=[models.PredictRequestFormIncludeItem.P_VALUES],
        columns=models.PredictRequestFormColumns.from_dict({"id": "key"}),
    )
    query = {"model_version": model, "include": [models.PredictIncludeItem.P_VALUES]}
    for request in ({"body": form}, {"body": items, "columns": '{"id": "key"}', **query}):
        (prediction,) = call("predict", name, **request).predictions
        assert (prediction.item_id, len(prediction.p_values)) == ("a", 3)

    options = {"since": LONG_AGO, "all_matches": True}
    cats, dogs = (call.file(f"item_id,label\na,{label}\nunknown,fox\n") for label in ("cat", "dog"))
    form = models.OutcomeFieldsForm(cats, on_unknown=models.OutcomeFieldsFormOnUnknown.SKIP, **options)
    bare = {"body": dogs, "on_unknown": models.RecordOutcomesOnUnknown.SKIP, **options}
    for request in ({"body": form}, bare):
        assert call("record_outcomes", name, **request).to_dict() == {"recorded": 2, "skipped": 1}


def test_intervals_with_and_without_ends(call, models, api):
    for score, lower in ("absolute_residual", 2), ("upper_bound", "-Infinity"):
        predictor = api.deploy(nine_residuals(score=score))
        request = models.PredictRequest(predictor.model, [models.Item(prediction=10)])
        (prediction,) = call("predict", predictor.name, body=request).predictions
        assert prediction.interval.lower == pytest.approx(lower)
        assert call("get_prediction", prediction.id).to_dict() == api.record({"id": prediction.id})
