"""Callers who hold a key of their own."""

from dataclasses import replace

from tests.support.data import unique
from tests.support.replies import ok


def new_key(api, *scopes, name=None):
    return ok(api.send("POST", "/v1/keys", {"name": name or unique("key"), "scopes": scopes}), 201)


def bearer(key):
    return {"Authorization": f"Bearer {key['secret']}"}


def revoke(api, key):
    assert api.client.delete(f"/v1/keys/{key['id']}").status_code == 204


def through(server, predictor):
    """The same predictor, called on another replica."""
    return replace(predictor, api=server.api)
