"""The document's examples work as shown, and it lists every error."""

import json
import re
from collections import Counter
from typing import get_args

import pytest

from app.demo import tour
from app.errors import Code
from app.inputs.request_body import MULTIPART
from app.web.examples import examples
from app.web.problems import STATUS
from tests.feedback.alarms.test_alarms import MISS, sound
from tests.feedback.reports.test_alarm import observe
from tests.support.replies import ok
from tests.support.system import ROOT

ID = re.compile(r"\b[a-z]+_[0-9a-f]{16}(?:_\d+)?\b")
DIFFER_EVERY_TIME = ("created_at", "secret")
# Each other media type is a bare file in another format.
WITH_EXAMPLES = {"application/json", MULTIPART, "text/csv"}


def send(client, example, ids):
    """With the ids that this server gave, in place of those that are shown."""
    shown = json.dumps([example.body, example.parameters])
    body, parameters = json.loads(ID.sub(lambda found: ids[found[0]], shown))
    if example.media_type == MULTIPART:
        file = {"file": ("rows.csv", body.pop("file"))}
        form = {name: value if isinstance(value, str) else json.dumps(value) for name, value in body.items()}
        content = {"files": file, "data": form}
    elif isinstance(body, str):
        content = {"content": body, "headers": {"Content-Type": example.media_type}}
    else:
        content = {"json": body}
    query = {name: value for name, value in parameters.items() if f"{{{name}}}" not in example.path}
    return client.request(example.method, example.path.format(**parameters), params=query, **content)


def compare(shown, actual, ids):
    """Learns which real id each shown one stands for."""
    if isinstance(shown, dict):
        assert shown.keys() == actual.keys()
        for name in shown.keys() - DIFFER_EVERY_TIME:
            compare(shown[name], actual[name], ids)
    elif isinstance(shown, list):
        for pair in zip(shown, actual, strict=True):
            compare(*pair, ids)
    elif isinstance(shown, str) and ID.fullmatch(shown):
        assert ids.setdefault(shown, actual) == actual
    else:
        assert actual == pytest.approx(shown, abs=1e-4)


def test_the_examples_succeed_in_order_and_get_the_replies_shown(serve):
    server = serve(webhook_hosts="hooks.example.com")
    tour.run(server.url, server.admin_key)
    # An alarm takes more outcomes than an example should show.
    observe(sound(server.api), [MISS] * 40)
    ids = {"alm_331fec93e8d07b21": server.api.all("/v1/alarms")[0]["id"]}
    for example in examples():
        reply = ok(send(server.client, example, ids), example.status)
        if example.reply is not None:
            compare(example.reply, reply, ids)


def test_the_examples_of_an_operation_agree_on_its_path():
    paths = {(each.method, each.path, each.path.format(**each.parameters)) for each in examples()}
    assert len(paths) == len({(method, path) for method, path, _ in paths})


def test_every_request_body_has_an_example(document):
    bodies = {
        (method, path, media_type): content
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
        for media_type, content in operation.get("requestBody", {}).get("content", {}).items()
        if media_type in WITH_EXAMPLES
    }
    assert ("post", "/v1/predictors/{name}/predict", "application/json") in bodies
    assert [place for place, content in bodies.items() if not content.get("examples")] == []


def test_the_document_shows_the_examples_that_are_tested(document):
    for example in examples():
        operation = document["paths"][example.path][example.method.lower()]
        for value, part, media_type in (
            (example.body, operation.get("requestBody"), example.media_type),
            (example.reply, operation["responses"][str(example.status)], "application/json"),
        ):
            assert value is None or part["content"][media_type]["examples"][example.name]["value"] == value


def listed_errors(table):
    found = {}
    for statuses, names in re.findall(r"^\| (\d{3}[\d, ]*) \| (`.+?`) \| \S", table, re.MULTILINE):
        codes, numbers = re.findall(r"\w+", names), [int(status) for status in statuses.split(",")]
        found |= zip(codes, numbers * len(codes) if len(numbers) == 1 else numbers, strict=True)
    return found


def test_the_document_and_the_manual_list_every_error_with_its_status(document):
    assert set(STATUS) == set(get_args(Code))
    assert listed_errors(document["components"]["schemas"]["Problem"]["description"]) == STATUS
    assert listed_errors((ROOT / "docs/api.md").read_text()) == STATUS


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from objects_in(part)


def test_no_two_schemas_share_a_title(document):
    parts = objects_in([document["components"], document["paths"]])
    # The example of a refusal has a title too.
    titles = Counter(
        part["title"] for part in parts if isinstance(part.get("title"), str) and "code" not in part
    )
    assert "KeyViewPage" in titles
    assert [title for title, count in titles.items() if count > 1] == []


def test_no_default_is_published_where_leaving_out_means_something_else(document):
    """A generated client sends every default."""
    schemas = document["components"]["schemas"]
    fields = list(schemas["FromCalibration"]["properties"].values())
    for part in objects_in(document):
        assert part.get("default", "none given") is not None
        if re.search("Left out:|Only beside a bare file", str(part.get("description"))):
            fields.append(part.get("schema", part))
    assert [field for field in fields if "default" in field] == []
