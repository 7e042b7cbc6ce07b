"""A key's life: shown once, stored hashed, named in records, and revoked everywhere at once."""

import hashlib

import pytest

from tests.support.data import nine_residuals
from tests.support.keys import bearer, new_key, revoke, through
from tests.support.replies import ok, problem

RETRY = {"Idempotency-Key": "one"}


def test_the_secret_is_shown_once_and_stored_hashed(server, api):
    key = new_key(api, "predict", "audit", "predict")
    secret = key.pop("secret")
    assert key in api.all("/v1/keys")
    assert (key["scopes"], key["created_by"], key["revoked_at"]) == (["predict", "audit"], "admin", None)
    stored, digest = str(server.database.execute("SELECT * FROM api_keys")), hashlib.sha256(secret.encode())
    assert secret[4:] not in stored
    assert digest.hexdigest() in stored
    problem(api.client.get("/v1/plan", headers=bearer({"secret": digest.hexdigest()})), 401)
    assert secret not in problem(api.client.delete(f"/v1/keys/{secret}"), 404)["detail"]


def test_records_name_the_key(api):
    key, predictor = new_key(api, "predict", "calibrate"), api.deploy(nine_residuals())
    (made,) = ok(predictor.send(predictor.body(1), bearer(key)))["predictions"]
    calibration = ok(api.send("POST", "/v1/calibrations", nine_residuals(), bearer(key)), 201)
    assert api.record(made)["created_by"] == calibration["created_by"] == key["name"]


def test_revocation_holds_at_once_on_another_replica(server, replica, api):
    predictor = through(replica, api.deploy(nine_residuals()))
    for first in ("predict", "retry", "read"):
        key = new_key(api, "predict", "audit")
        calls = {
            "predict": ("POST", f"{predictor.path}/predict", predictor.body(1), bearer(key)),
            "retry": ("POST", f"{predictor.path}/predict", predictor.body(1), bearer(key) | RETRY),
            "read": ("GET", "/v1/predictions?limit=1", None, bearer(key)),
        }
        ok(replica.api.send(*calls[first]))
        revoke(api, key)
        for call in (calls[first], *calls.values()):
            problem(replica.api.send(*call), 401, code="unauthorized")
    assert len(predictor.records()) == 2


def test_revoking_twice_changes_nothing(api):
    key, times = new_key(api, "audit"), set()
    for _ in range(2):
        revoke(api, key)
        times |= {found["revoked_at"] for found in api.all("/v1/keys") if found["id"] == key["id"]}
    (revoked_at,) = times
    assert revoked_at >= key["created_at"]


@pytest.mark.parametrize(
    ("field", "value"),
    [("name", ""), ("name", "Admin"), ("name", "a\0"), ("scopes", []), ("scopes", ["root"])],
)
def test_a_bad_key_is_refused(in_process, field, value):
    body = {"name": "checkout", "scopes": ["predict"], field: value}
    problem(in_process().api.send("POST", "/v1/keys", body), 422, loc=[field])


@pytest.mark.parametrize(("method", "path"), [("POST", ""), ("GET", ""), ("DELETE", "/x")])
def test_keys_need_an_admin_key_to_be_set(in_process, method, path):
    response = in_process(admin_key=None).api.send(method, f"/v1/keys{path}", {})
    problem(response, 403, mentions=["COVERSET_ADMIN_KEY"])
