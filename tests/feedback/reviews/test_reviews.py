from tests.support.api import ids
from tests.support.data import nine_pets, nine_residuals
from tests.support.keys import bearer, new_key
from tests.support.load import at_once
from tests.support.projects import with_headers
from tests.support.replies import ok, problem

SURE, UNSURE = [1, 0, 0], [0.4, 0.3, 0.3]


def queue(predictor, **query):
    return ids(predictor.api.all("/v1/reviews", predictor=predictor.name, limit=2, **query))[::-1]


def test_a_decision_moves_a_prediction_from_open_to_resolved(api):
    predictor = api.deploy(nine_pets(), policy={"on_empty": "review"})
    made = [*predictor.predict(*[UNSURE, SURE] * 4)[::2], predictor.one(UNSURE)]
    assert (queue(predictor, status="open"), queue(predictor, status="resolved")) == (ids(made), [])
    decision = ok(api.try_review(made[1], "dog", note="It barks."), 201)
    assert (decision["label"], decision["note"]) == ("dog", "It barks.")
    problem(api.try_review(made[1], "dog"), 409, code="already_reviewed")
    record = api.record(made[1])
    assert (record["review"], record.get("outcome"), record["set"]) == (decision, None, [])
    predictor.label(made[:2], ["cat", "cat"])
    assert queue(predictor, status="open") == ids([made[0], *made[2:]])
    assert (queue(predictor, status="resolved"), queue(predictor)) == ([made[1]["id"]], ids(made))


def test_a_bad_decision_leaves_the_review_open(api):
    predictor = api.deploy(nine_pets(), policy={"on_empty": "review"})
    sure, unsure = predictor.predict(SURE, UNSURE)
    problem(api.try_review(sure, "cat"), 409, code="not_in_review")
    problem(api.try_review({"id": "pred_nothing"}, "cat"), 404)
    problem(api.try_review(unsure, "wolf"), 422, mentions=["wolf"])
    for label in (None, 1.5, ["cat"], [["cat"]], {"a": 1.5}):
        problem(api.try_review(unsure, label), 422, loc=["label"])
    problem(api.client.get("/v1/reviews?status=lost"), 422, mentions=["status"])
    assert queue(predictor, status="open") == [unsure["id"]]


def test_exactly_one_of_the_reviewers_who_race_across_replicas_wins(server, serve):
    replicas = [server.api, serve(server.database).api]
    predictor = server.api.deploy(nine_residuals(), policy={"max_width": 1, "on_oversized": "review"})
    for prediction in predictor.predict(*range(6)):
        replies = at_once(lambda i, p=prediction: replicas[i % 2].try_review(p, i + 0.5), range(6))
        winner, *losers = sorted(replies, key=lambda reply: reply.status_code)
        for loser in losers:
            problem(loser, 409, code="already_reviewed")
        assert [api.record(prediction)["review"] for api in replicas] == [ok(winner, 201)] * 2
    assert queue(predictor, status="open") == []


def test_only_an_auditor_sees_an_outcome_in_the_queue(api):
    predictor = api.deploy(nine_pets(), policy={"on_empty": "review"})
    predictor.label(predictor.predict([0.4, 0.3, 0.3]), ["fox"])
    for scope, label in (("review", None), ("audit", "fox")):
        caller = with_headers(api, bearer(new_key(api, scope)))
        (waiting,) = caller.all("/v1/reviews", predictor=predictor.name)
        assert (waiting["outcome"] or {}).get("label") == label
