"""Works out which refusals an operation can give, for the OpenAPI document."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from app.errors import Code
from app.web import health
from app.web.problems import ERRORS, MEDIA_TYPE

# Any route refuses an unknown query parameter, and a service without a key refuses other machines.
_OF_ALL: set[Code] = {"forbidden", "invalid_value", "internal_error"}
# The header Coverset-Project may name an unknown project, and checking a key needs the database.
_OF_A_CALLER: set[Code] = {"unauthorized", "not_found", "overloaded", "storage_unavailable"}
_OF_A_BODY: set[Code] = {"unreadable_body", "request_timeout", "too_large", "unsupported_media_type"}


def list_refusals(path: str, operation: dict[str, Any], own: Iterable[Code], problem: dict[str, str]) -> None:
    """`own` are the codes that do not follow from the operation's shape, and `problem` is their schema."""
    codes = _OF_ALL.union(own)
    if path not in health.PATHS:
        codes |= _OF_A_CALLER
    if "requestBody" in operation:
        codes |= _OF_A_BODY
    places = {parameter["name"]: parameter["in"] for parameter in operation["parameters"]}
    if "if-match" in places:
        codes.add("precondition_failed")
    # A retry can differ from the first request only in its body or its query.
    if "idempotency-key" in places and ("requestBody" in operation or "query" in places.values()):
        codes.add("idempotency_key_reused")

    by_status: dict[int, dict[Code, str]] = {}
    for code, (status, meaning) in ERRORS.items():
        if code in codes:
            by_status.setdefault(status, {})[code] = meaning
    # FastAPI has added a 422 in a form that the service never sends, and it would keep its early place.
    operation["responses"].pop("422", None)
    for status, meanings in by_status.items():
        # Without an example, Swagger UI shows the same code under every status.
        code, meaning = next(iter(meanings.items()))
        example = {"status": status, "title": HTTPStatus(status).phrase, "detail": meaning, "code": code}
        operation["responses"][str(status)] = {
            "description": "\n".join(f"- `{name}`: {text}" for name, text in meanings.items()),
            "content": {MEDIA_TYPE: {"schema": problem, "example": example}},
        }
