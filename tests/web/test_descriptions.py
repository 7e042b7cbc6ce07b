"""The document describes every operation and every field of a reply, and nothing that is gone."""

import json
import re

from app.web.descriptions import field_texts, fields_meant, guide
from tests.support.document import operations_of


def reached_from(part, schemas):
    """The schemas that a part of the document refers to, however indirectly."""
    found, waiting = {}, [part]
    while waiting:
        for name in set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(waiting.pop()))) - set(
            found
        ):
            found[name] = schemas[name]
            waiting.append(schemas[name])
    return found


def test_every_field_of_a_reply_or_a_form_is_described(document):
    operations = operations_of(document).values()
    forms = [each.get("requestBody", {}).get("content", {}).get("multipart/form-data") for each in operations]
    schemas = document["components"]["schemas"]
    shown = reached_from([each["responses"] for each in operations], schemas)
    shown |= {name: schemas[name] for name in re.findall(r"schemas/(\w+)", json.dumps(forms))}
    assert {"Interval", "Problem", "PredictRequestForm"} <= set(shown)
    fields = [(name, *field) for name, schema in shown.items() for field in schema["properties"].items()]
    assert [(schema, name) for schema, name, field in fields if not field.get("description")] == []


def test_every_description_is_shown_on_a_field(document):
    schemas = document["components"]["schemas"]
    unused = [
        (entry.schemas, entry.field)
        for entry in field_texts()
        if entry.text not in [field["description"] for field in fields_meant(entry, schemas)]
    ]
    assert unused == []


def test_every_operation_is_described_and_no_other(document):
    operations = operations_of(document)
    assert [name for name, operation in operations.items() if not operation["description"]] == []
    assert set(guide().operations) <= set(operations)


def test_every_tag_is_described_and_no_other(document):
    used = {tag for operation in operations_of(document).values() for tag in operation["tags"]}
    assert used == {tag["name"] for tag in document["tags"] if tag["description"]}


def test_the_introduction_links_to_the_three_steps(document):
    operations = operations_of(document)
    links = re.findall(r"\[`(.+?)`\]\(#/(\w+)/(\w+)\)", document["info"]["description"])
    assert [name for _, _, name in links] == ["create_calibration", "put_predictor", "predict"]
    for text, tag, name in links:
        assert (text, [tag]) == ("{method} {path}".format(**operations[name]), operations[name]["tags"])


def test_no_schema_is_named_after_its_module(document):
    assert [name for name in document["components"]["schemas"] if "__" in name] == []


def test_predict_has_both_kinds_of_reply_and_json_first(document):
    kinds = list(operations_of(document)["predict"]["responses"]["200"]["content"])
    assert kinds == ["application/json", "application/vnd.apache.arrow.stream"]
