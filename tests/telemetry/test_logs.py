"""Every line is JSON, and none holds a key or what a caller sent."""

import json

from tests.support.data import nine_pets, nine_residuals
from tests.support.files import upload
from tests.support.keys import bearer, new_key
from tests.support.replies import ok, problem

PRIVATE = "private-7c1f"


def test_the_log_follows_requests_and_holds_nothing_of_theirs(serve, database):
    server = serve(database)
    api, key = server.api, new_key(server.api, "predict", name=PRIVATE)
    predictor = api.deploy(nine_pets([PRIVATE, "b", "c"], model_version=PRIVATE), PRIVATE)
    body = predictor.body({"id": PRIVATE, "probabilities": [1, 0, 0]})
    broken_form = {"Content-Type": f"multipart/form-data; boundary={PRIVATE}"}
    replies = [
        predictor.send(body, bearer(key) | {"Idempotency-Key": PRIVATE, "X-Request-ID": "from-the-proxy"}),
        predictor.send(body, {"Authorization": f"Bearer {PRIVATE}", "X-Request-ID": f'"{PRIVATE}"'}),
        predictor.try_predict({"probabilities": PRIVATE}),
        predictor.send(PRIVATE.encode(), broken_form),
        upload(api, nine_residuals(), f"{PRIVATE}.parquet", PRIVATE.encode()),
        api.client.get(f"/{PRIVATE}?{PRIVATE}"),
        api.client.get("/v1/predictions", params={"item_id": PRIVATE}),
        api.client.delete(f"/v1/keys/{key['secret']}"),
    ]
    ok(replies[0])
    assert replies[0].headers["x-request-id"] == "from-the-proxy"
    # A driver's error quotes the values of its statement.
    database.execute("ALTER TABLE api_keys RENAME COLUMN scopes TO gone")
    replies.append(failed := api.send("POST", "/v1/keys", {"name": PRIVATE, "scopes": ["audit"]}))
    assert PRIVATE not in str(problem(failed, 500, 503))
    server.terminate()

    for secret in (PRIVATE, key["secret"], server.admin_key):
        assert secret not in server.logs()
    lines = [json.loads(line) for line in server.logs().splitlines()]
    assert all({"time", "level", "message"} <= line.keys() for line in lines)
    requests = [(line["request_id"], line["status"]) for line in lines if line["message"] == "request"]
    for reply in replies:
        assert requests.count((reply.headers["x-request-id"], reply.status_code)) == 1
    causes = [line.get("request_id") for line in lines if line["message"] != "request"]
    assert failed.headers["x-request-id"] in causes
