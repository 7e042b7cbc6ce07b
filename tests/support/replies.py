"""What every reply must satisfy, checked wherever a test reads one."""

import json


def _not_json(constant):
    raise AssertionError(f"the reply holds {constant}, which is not JSON")


def _strict_json(response, status, media_type):
    assert response.status_code in status, f"{response.status_code}: {response.text[:2000]}"
    assert response.headers["content-type"].partition(";")[0] == media_type
    return json.loads(response.content.decode(), parse_constant=_not_json)


def ok(response, *status):
    """The body of a successful reply; 200 unless other statuses are given."""
    return _strict_json(response, status or (200,), "application/json")


def problem(response, *status, code=None, mentions=(), loc=None):
    """The body of an error. Its `detail` holds each of `mentions`; one of its errors starts at `loc`."""
    if response.request.url.path.startswith("/v2"):
        body = _strict_json(response, status, "application/json")
        assert body.keys() == {"error", "code"}
        body["detail"] = body["error"]
    else:
        body = _strict_json(response, status, "application/problem+json")
        assert (body["status"], bool(body["title"])) == (response.status_code, True)
    assert all(isinstance(body[field], str) and body[field] for field in ("detail", "code")), body
    assert code in (None, body["code"]), body
    for text in mentions:
        assert text.lower() in body["detail"].lower(), body
    errors = body.get("errors", [])
    assert len(errors) <= 20
    assert all(isinstance(error["loc"], list) and error["message"] for error in errors), body
    assert loc is None or any(error["loc"][: len(loc)] == loc for error in errors), body
    return body
