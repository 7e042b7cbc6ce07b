"""Puts the requests and replies of examples.yaml into the OpenAPI document, and presets its forms."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from app.inputs.request_body import MULTIPART

_BODIES = {"body": "application/json", "form": MULTIPART, "csv": "text/csv"}


class Example(NamedTuple):
    """A request from examples.yaml, with the reply that it gets if that is shown too."""

    name: str
    method: str
    path: str
    status: int
    media_type: str
    body: Any
    reply: Any
    parameters: dict[str, Any]
    """The parameters that the path does not name go in the query."""


def examples() -> Iterator[Example]:
    operations = msgspec.yaml.decode(Path(__file__).with_name("examples.yaml").read_bytes())
    for operation, named in operations.items():
        method, path, status = operation.split()
        for name, shown in named.items():
            key = next((key for key in _BODIES if key in shown), "body")
            body, reply, parameters = shown.get(key), shown.get("reply"), shown.get("parameters", {})
            yield Example(name, method, path, int(status), _BODIES[key], body, reply, parameters)


def show_examples(paths: dict[str, Any]) -> None:
    for example in examples():
        operation = paths[example.path][example.method.lower()]
        for part, media_type, value in (
            (operation.get("requestBody", {}), example.media_type, example.body),
            (operation["responses"][str(example.status)], "application/json", example.reply),
        ):
            if value is not None:
                part["content"][media_type].setdefault("examples", {})[example.name] = {"value": value}
        _preset_parameters(example, operation)
        if example.media_type == MULTIPART:
            _preset_form(example.body, operation["requestBody"]["content"][MULTIPART])


def _preset_parameters(example: Example, operation: dict[str, Any]) -> None:
    for parameter in operation["parameters"]:
        # Swagger UI would send a preset query with every kind of body, and JSON takes none.
        if parameter["name"] in example.parameters and (parameter["in"] == "path" or example.body is None):
            parameter.setdefault("example", example.parameters[parameter["name"]])


def _preset_form(values: dict[str, Any], content: dict[str, Any]) -> None:
    """Swagger UI ignores a form's examples, and invents a value for each field that has none of its own."""
    form = content["schema"]
    for name, field in form["properties"].items():
        is_list = field.get("anyOf", [field])[0].get("type") == "array"
        if name == "file":
            field["description"] += f" For example, as CSV:\n\n```\n{values[name]}```"
        elif name in form["required"]:
            field["examples"] = [values[name]]
        elif "default" not in field:
            field["examples"] = [[] if is_list else ""]
        if is_list:
            # Swagger UI would otherwise join the elements with commas, and refuse an untouched list.
            content.setdefault("encoding", {})[name] = {"style": "form", "explode": True}
            if name not in form["required"]:
                field.pop("minItems", None)
