"""The OpenAPI document. Routes read their own bodies, so they describe them here, from the same types."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from fastapi import FastAPI, Query
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter
from starlette.routing import BaseRoute

from app.inputs.files.columns import FileOptions
from app.inputs.files.formats import MEDIA_TYPES
from app.inputs.sent import MULTIPART
from app.web.problems import MEDIA_TYPE, Problem

_REF = "#/components/schemas/{}"
_FILE = {"type": "string", "format": "binary", "description": "A table, with one column a field."}


BesideFile = Annotated[str | None, Query(description="Only when the body is a bare file; as in the form.")]


def _schema(kind: Any) -> dict[str, Any]:
    if isinstance(kind, type) and (issubclass(kind, BaseModel) or kind is Problem):
        return TypeAdapter(kind).json_schema(ref_template=_REF.format("{model}"))
    (schema,), parts = msgspec.json.schema_components([kind], ref_template=_REF.format("{name}"))
    return (parts.pop(kind.__name__) if "$ref" in schema else schema) | {"$defs": parts}


def takes(model: type, bare_file: bool = False, **rows: Any) -> dict[str, Any]:
    """`openapi_extra` for a JSON body: the model's fields, and a list of rows or a file in its place."""
    schema = _schema(model)
    parts = schema.pop("$defs", {})
    content: dict[str, Any] = {"application/json": {"schema": schema}}
    for name, kind in rows.items():
        fields = {field: value for field, value in schema["properties"].items() if field != name}
        content[MULTIPART] = {
            "schema": {
                "type": "object",
                "properties": {"file": _FILE} | fields | _schema(FileOptions)["properties"],
                "required": ["file", *(field for field in schema.get("required", []) if field != name)],
            }
        }
        content |= {media: {"schema": _FILE} for media in MEDIA_TYPES if bare_file}
        schema["properties"][name] = listed = _schema(kind) | {"minItems": 1}
        schema["required"] = list(dict.fromkeys([*schema.get("required", []), name]))
        parts |= listed.pop("$defs")
    return {
        "requestBody": {"required": True, "content": content},
        "parts": parts,
    }


def document(app: FastAPI, served_elsewhere: Sequence[BaseRoute]) -> dict[str, Any]:
    spec = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=[*app.routes, *served_elsewhere],
    )
    schemas = spec["components"]["schemas"]
    schemas["Problem"] = _schema(Problem)
    schemas |= schemas["Problem"].pop("$defs")
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    refusal = {
        "description": "A refusal.",
        "content": {MEDIA_TYPE: {"schema": {"$ref": _REF.format("Problem")}}},
    }
    for path in spec["paths"].values():
        for operation in path.values():
            schemas |= operation.pop("parts", {})
            operation["responses"].pop("422", None)
            operation["responses"] |= {"4XX": refusal, "503": refusal}
    return spec
