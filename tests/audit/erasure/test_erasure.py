"""Erasing a person from the database."""

import zlib

import numpy as np
import pytest

from app.audit.erasure import examples as erasing_examples
from app.audit.erasure import predictions as erasing_predictions
from app.calibrating.calibrations import examples as stored_examples
from app.calibrating.calibrations.fingerprints import of_texts
from app.storage.chain import Checkpoint
from app.storage.failures import Stalled
from tests.audit.verify.test_published_format import published
from tests.support import methods
from tests.support.api import ids, warning_codes
from tests.support.data import named, nine_pets, nine_residuals, simulated, unique, with_column
from tests.support.load import Load, assert_none_lost, at_once
from tests.support.projects import erase, new_team
from tests.support.replies import ok, problem
from tests.support.traces import traces_of
from tests.support.trail import command, verify

REVIEW = {"max_size": 1, "on_oversized": "review"}
COUNTS = ("predictions", "review_notes", "examples", "calibrations", "comparisons")


def item(person, number=1):
    names = {
        "id": f"{person}-ticket-{number}",
        "unit": f"{person}-account",
        "metadata": {"to": f"{person}@mail"},
    }
    return names | {"group": "north", "probabilities": [0.5, 0.5, 0]}


def counts(receipt):
    return [receipt[name] for name in COUNTS]


def test_a_person_goes_from_every_record_and_all_else_stays(own, database):
    people = [f"{name}-account" for name in ("alice", "bruno", *"cdefghi")]
    body = with_column(with_column(nine_pets(), "unit", people), "id", [f"{p}-example" for p in people])
    own.compare(body | {"model_version": "other"})
    predictor = own.deploy(body, policy=REVIEW)
    retry = {"Idempotency-Key": "a-key"}
    request = predictor.body(item("alice"), item("bruno"), item("alice", 2))
    answers = ok(predictor.send(request, retry))["predictions"] + predictor.predict(item("alice", 3))
    outcomes = {"outcomes": [{"item_id": answer["item_id"], "label": "cat"} for answer in answers]}
    ok(own.send("POST", f"{predictor.path}/outcomes", outcomes, retry))
    for answer in answers[:2]:
        ok(own.try_review(answer, "dog", note=f"Rang {answer['item_id']}"), 201)
    copied = ok(predictor.try_recalibrate(per_unit="max"), 201)
    derived = own.calibrate({"from": copied["id"], "alpha": 0.5})
    assert ids(own.all("/v1/predictions", unit="alice-account")) == ids([answers[3], answers[2], answers[0]])

    checkpoint, report = Checkpoint(**own.get("/v1/audit/checkpoint")), predictor.report()
    before, calibrations = predictor.records(), own.all("/v1/calibrations")
    digests = [
        value for row in database.execute("SELECT idempotency, salt FROM requests") for value in row if value
    ]
    digests += [row[0][16:] for row in database.execute("SELECT digest FROM receipts")]
    digests += [
        value
        for row in database.execute("SELECT digest, names_sha256, salt FROM calibrations")
        for value in row
    ]
    digests += [row[0][:8] for row in database.execute("SELECT fingerprints FROM example_chunks")]
    digests += [of_texts(["alice-account"]).tobytes()]
    digests += [
        zlib.crc32(b"alice-ticket-1").to_bytes(4, "little")
        + int(answers[0]["id"][5:21], 16).to_bytes(8, "little")
    ]
    assert {value for value, _ in traces_of(database, *digests)} == set(digests)

    stored = database.counts()
    trial = ok(own.send("POST", "/v1/erasures?dry_run=true", {"unit": "alice-account"}))
    assert (counts(trial), trial["id"], database.counts()) == ([3, 1, 7, 3, 1], None, stored)
    receipt = erase(own, unit="alice-account")
    assert (counts(receipt), own.all("/v1/erasures")) == (counts(trial), [receipt])
    assert traces_of(database, "alice", *digests) == []

    for old, new in zip(before, predictor.records(), strict=True):
        if "alice" in old["item_id"]:
            old |= {
                "item_id": None,
                "erased": True,
                "input": {"probabilities": [0.5, 0.5, 0], "group": "north"},
            }
            old["review"] = old["review"] and old["review"] | {"note": None}
        assert (new, own.get(f"/v1/predictions/{new['id']}/replay")["matches"]) == (old, True)
    assert predictor.report() == report
    assert own.all("/v1/calibrations") == [each | {"digest": None} for each in calibrations]
    marks = [(e.get("erased"), e.get("unit")) for e in own.all(f"/v1/calibrations/{derived['id']}/examples")]
    assert marks == [(True, None), (None, "bruno-account"), (True, None), (True, None)]
    assert [
        own.all("/v1/predictions", **f) for f in ({"unit": "alice-account"}, {"item_id": "alice-ticket-1"})
    ] == [[], []]
    assert "erased" in own.client.get("/v1/predictions/export?format=csv").text.splitlines()[0]

    # Nothing brings her back, and her predictions still count as one unit.
    problem(predictor.send(request, retry), 410, code="erased")
    problem(own.send("POST", f"{predictor.path}/outcomes", outcomes, retry), 410, code="erased")
    problem(own.try_review(answers[2], "cat", note="alice again"), 422, loc=["note"])
    again = ok(predictor.try_recalibrate(per_unit="max"), 201)
    assert (again["n"], again["threshold"]) == (copied["n"], copied["threshold"])
    assert "erased_units" in warning_codes(again)
    assert counts(erase(own, unit="alice-account")) == [0] * 5

    assert counts(erase(own, item_id="bruno-ticket-1")) == [1, 1, 3, 3, 0]
    assert traces_of(database, "alice", "bruno-ticket", "bruno@mail") == []
    assert verify(database, checkpoint, replay=True).erasures == 3
    published("def check")(database.url, checkpoint.model_dump(), None)
    assert command(database, "reindex").returncode == 0
    verify(database, checkpoint)


@pytest.mark.one_database
@pytest.mark.parametrize("score", ["aps", "cqr", "multilabel"])
def test_no_rule_gives_another_threshold_after_an_erasure(api, score):
    team, rng = new_team(api), np.random.default_rng(0)
    for rule in methods.allowed_rules(score):
        body = named(simulated(score, rule, rng, n=40, tied=True))
        if "per_unit" in rule:
            body = with_column(body, "unit", [f"u{row % 13}" for row in range(40)])
        team.calibrate(body)
    before = team.all("/v1/calibrations")
    for person in ({"item_id": "e0"}, {"item_id": "e1"}, {"unit": "u1"}, {"unit": "u2"}):
        assert erase(team, **person)["examples"]
    for old in before:
        new = team.calibrate({"from": old["id"]})
        assert [new[name] for name in ("n", "threshold", "strata")] == [
            old[name] for name in ("n", "threshold", "strata")
        ]


def test_a_shared_unit_keeps_its_name_until_its_last_row_is_erased(own, database):
    own.calibrate(with_column(named(nine_residuals(per_unit="max")), "unit", ["family"] * 2 + [*"abcdefg"]))
    erase(own, item_id="e0")
    assert traces_of(database, "family")
    erase(own, item_id="e1")
    assert traces_of(database, "family") == []
    verify(database)


def test_an_item_and_a_unit_with_one_name_are_different_people(api):
    team = new_team(api)
    predictor = team.deploy(nine_residuals())
    answers = predictor.predict({"id": 17, "prediction": 1}, {"id": 18, "unit": 17, "prediction": 2})
    predictor.label(answers, [1, 2])
    copied = ok(predictor.try_recalibrate(per_unit="max"), 201)
    for person, erased in (({"item_id": 17}, [True, None]), ({"unit": 17}, [True, True])):
        assert counts(erase(team, **person)) == [1, 0, 1, 1, 0]
        for found in (predictor.records()[::-1], team.all(f"/v1/calibrations/{copied['id']}/examples")):
            assert [each.get("erased") for each in found] == erased


@pytest.mark.parametrize(
    "name", ["null", 'a"b\\c', "100%_", "Zoë\n\0", "x" * 1000], ids=lambda name: ascii(name[:9])
)
def test_any_identifier_can_be_erased(api, name):
    team = new_team(api)
    predictor = team.deploy(with_column(nine_residuals(), "unit", [name, f"{name[:999]}y", *"abcdefg"]))
    predictor.predict({"unit": name, "prediction": 1}, {"prediction": 2}, {"unit": "other", "prediction": 3})
    assert counts(erase(team, unit=name)) == [1, 0, 1, 1, 0]


@pytest.mark.one_database
@pytest.mark.parametrize(
    "body",
    [
        {},
        {"unit": "a", "item_id": "b"},
        {"unit": None},
        {"unit": ""},
        {"unit": True},
        {"unit": ["a"]},
        {"id": "a"},
    ],
)
def test_an_erasure_names_one_person(api, body):
    problem(api.send("POST", "/v1/erasures", body), 422, code="invalid_value")


def test_an_idempotency_key_that_is_the_identifier_goes_too(own, database):
    predictor = own.deploy(nine_residuals())
    ok(predictor.send(predictor.body({"id": "order-1", "prediction": 1}), {"Idempotency-Key": "order-1"}))
    ((claim,),) = database.execute("SELECT digest FROM idempotency")
    erase(own, item_id="order-1")
    assert traces_of(database, claim) == []
    verify(database)


def test_a_copy_that_an_erasure_overtakes_is_not_stored(own, database, monkeypatch):
    predictor = own.deploy(nine_residuals())
    predictor.label(predictor.predict({"unit": "alice", "prediction": 1}), [1])
    write = stored_examples.write
    monkeypatch.setattr(stored_examples, "write", lambda *sent: (erase(own, unit="alice"), write(*sent))[1])
    problem(predictor.try_recalibrate(), 503, mentions=["erased"])
    erase(own, unit="nobody")
    assert traces_of(database, "alice") == []


def test_a_copy_that_is_made_during_an_erasure_is_erased(own, database, monkeypatch):
    predictor = own.deploy(nine_residuals())
    predictor.label(predictor.predict({"unit": "alice", "prediction": 1}), [1])
    steps = erasing_predictions.steps

    def after_a_copy(*arguments):
        monkeypatch.setattr(erasing_predictions, "steps", steps)
        ok(predictor.try_recalibrate(), 201)
        return steps(*arguments)

    monkeypatch.setattr(erasing_predictions, "steps", after_a_copy)
    assert counts(erase(own, unit="alice")) == [1, 0, 1, 1, 0]
    assert traces_of(database, "alice") == []


def test_an_erasure_that_is_cut_off_is_finished_by_sending_it_again(own, database, monkeypatch):
    predictor = own.deploy(nine_residuals())
    for _ in range(60):
        predictor.one({"unit": "alice", "prediction": 1})

    def fail(*_):
        raise Stalled("the database stopped answering")

    with monkeypatch.context() as patched:
        patched.setattr(erasing_examples, "discard_unpublished", fail)
        problem(own.send("POST", "/v1/erasures", {"unit": "alice"}), 503)
    left = len(predictor.records(unit="alice"))
    assert (0 < left < 60, verify(database).unfinished_erasures) == (True, 1)
    assert erase(own, unit="alice")["predictions"] == left
    assert traces_of(database, "alice") == []


def test_erasures_race_each_other_and_predictions_on_two_servers(serve, database):
    servers = [serve(database) for _ in range(2)]
    people = [unique("person") for _ in range(9)]
    predictor = servers[0].api.deploy(with_column(nine_residuals(), "unit", people))
    for _ in range(5):
        predictor.predict(*({"unit": person, "prediction": 1} for person in people))
    busy = servers[0].api.deploy(nine_residuals())
    with Load(busy) as load:
        load.wait_for(50)
        receipts = at_once(lambda n: erase(servers[n % 2].api, unit=people[n % 9]), range(18))
        assert np.sum([counts(receipt) for receipt in receipts], axis=0).tolist() == [45, 0, 9, 9, 0]
    assert_none_lost(servers[1], busy, load.answered)
    assert traces_of(database, *people) == []
    servers[0].verify()
