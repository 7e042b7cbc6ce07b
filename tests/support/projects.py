"""Teams on one service, and records that are older than the test."""

import time
from contextlib import contextmanager
from copy import copy
from types import SimpleNamespace
from unittest.mock import patch

from app.storage import record_keys
from tests.support.api import Api
from tests.support.data import unique
from tests.support.keys import bearer
from tests.support.replies import ok


def with_headers(api, headers):
    """The same service, called over the same connections with other headers."""
    client = copy(api.client)
    client.headers = {**api.client.headers, **{name.lower(): value for name, value in headers.items()}}
    return Api(client)


def put_project(api, name, **fields):
    return ok(api.send("PUT", f"/v1/projects/{name}", fields), 200, 201)


def new_team(api, name=None):
    """Makes a project. Returns its API as its own admin calls it, with its `name` and that `key`."""
    name = put_project(api, name or unique("project"))["name"]
    key = ok(api.send("POST", "/v1/keys", {"name": "lead", "scopes": ["admin"], "project": name}), 201)
    team = with_headers(api, bearer(key))
    team.name, team.key = name, key
    return team


def erase(api, **person):
    return ok(api.send("POST", "/v1/erasures", person), 201)


@contextmanager
def days_ago(days):
    """Dates the records that this process makes in the block. It takes an application inside the process."""
    clock = SimpleNamespace(**vars(time) | {"time_ns": lambda: time.time_ns() - int(days * 86_400e9)})
    with patch.object(record_keys, "time", clock), patch.object(record_keys, "_next", 0):
        yield
