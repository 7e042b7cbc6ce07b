"""What Prometheus reads."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.data import nine_pets, nine_residuals, unique
from tests.support.load import at_once
from tests.support.replies import ok
from tests.support.system import wait_until

PREDICT = "/v1/predictors/{name}/predict"


def scrape(server):
    # A connection of its own, so that any worker may answer.
    response = server.client.get("/metrics", headers={"Connection": "close"})
    assert response.status_code == 200
    return [sample for family in text_string_to_metric_families(response.text) for sample in family.samples]


def values(samples, name, **labels):
    return [s.value for s in samples if s.name == f"coverset_{name}" and labels.items() <= s.labels.items()]


def test_counts_are_the_sum_over_workers(serve):
    server = serve(workers=2)
    predictor, requests = server.api.deploy(nine_pets()), 0
    wait_until(lambda: server.logs().count("startup complete") == 2, "both workers")
    body = predictor.body([1, 0, 0], [1, 0, 0], [0.34, 0.33, 0.33])
    for _ in range(5):
        replies = at_once(lambda _: ok(predictor.send(body, {"Connection": "close"})), range(16))
        requests += len(replies)

    def counted():
        return values(scrape(server), "request_duration_seconds_count", route=PREDICT) == [requests]

    wait_until(counted, "the last reply to be counted", timeout=10)
    single, _, empty = replies[0]["predictions"]
    for samples in at_once(scrape, [server] * 6):
        assert values(samples, "requests_total", route=PREDICT, method="POST", status="200") == [requests]
        assert values(samples, "batch_size_sum") == [requests]
        assert values(samples, "database_up") == [1]
        for made, each in ((single, 2), (empty, 1)):
            labels = {"predictor": predictor.name, "condition": made["condition"], "action": made["action"]}
            assert values(samples, "predictions_total", **labels) == [each * requests]


def test_callers_cannot_add_series(shared_server):
    server = shared_server()

    def series_after_noise():
        text = unique("noise")
        for path in (
            f"/{text}",
            f"/v1/predictors/{text}",
            f"/v1/plan?{text}=1",
            f"/static-offline-docs/{text}",
        ):
            server.client.get(path)
            server.client.request("PROPFIND", path)
        server.client.post(f"/v1/predictors/{text}/predict", json={"model_version": text, "items": [{}]})
        scrape(server)
        return {(sample.name, *sample.labels.values()) for sample in scrape(server)}

    first = series_after_noise()
    assert series_after_noise() == first
    assert "noise" not in str(first)
    assert "PROPFIND" not in str(first)


def test_coverage_and_drift_appear_with_the_first_labels_and_match_the_report(serve, database):
    # On a shared server, the reports of other tests' predictors could take so long that they are cached.
    server = serve(database)
    api = server.api
    predictor = api.deploy(nine_residuals())
    made = predictor.predict(*[0] * 200)

    def gauge(name):
        return values(scrape(server), name, predictor=predictor.name, model_version=predictor.model)

    assert gauge("coverage") == []
    predictor.label(made[:4], [1, 4, 6, 50])
    assert [gauge(name) for name in ("coverage", "labelled_predictions", "drift_alarm")] == [[0.75], [4], [0]]
    assert gauge("coverage_target") == [pytest.approx(0.8)]
    assert gauge("coverage_upper") == [predictor.report()["coverage"]["upper"]]
    predictor.label(made[4:], range(100, 296))
    assert predictor.report()["drift"]["status"] == "alarm"
    wait_until(lambda: gauge("drift_alarm") == [1], "the alarm to be scraped")
    api.deploy(nine_residuals(model_version=predictor.model, alpha=0.5), predictor.name)
    assert (gauge("coverage"), gauge("drift_alarm")) == ([], [1])
    assert api.client.delete(predictor.path).status_code == 204
    assert gauge("drift_alarm") == []
