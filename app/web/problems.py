"""The one place where an error becomes HTTP: RFC 9457 problem details."""

import logging
from http import HTTPStatus
from typing import NotRequired

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from typing_extensions import TypedDict

from app.errors import Code, Fault, Refusal, invalid
from app.inputs.documents import explain
from app.web.replies import encode

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
STATUS: dict[Code, int] = {
    "unreadable_body": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "model_mismatch": 409,
    "development_data_reused": 409,
    "incomplete_outcomes": 409,
    "not_in_review": 409,
    "already_reviewed": 409,
    "retired": 410,
    "archived": 410,
    "precondition_failed": 412,
    "too_large": 413,
    "unsupported_media_type": 415,
    "invalid_value": 422,
    "duplicate_id": 422,
    "repeated_unit": 422,
    "ambiguous_item": 422,
    "idempotency_key_reused": 422,
    "internal_error": 500,
    "overloaded": 503,
    "storage_unavailable": 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class FaultView(TypedDict):
    loc: list[str | int]
    message: str
    line: NotRequired[int]
    column: NotRequired[str]


class Problem(TypedDict):
    status: int
    title: str
    detail: str
    code: Code
    errors: NotRequired[list[FaultView]]


class MethodNotAllowed(Refusal):
    def __init__(self, allowed: str) -> None:
        super().__init__("method_not_allowed", f"This path takes only {allowed}.")
        self.allowed = allowed


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RequestValidationError):
        return invalid(Fault(fault.loc[1:], fault.message) for fault in map(explain, error.errors()))
    log.error("Unexpected error", exc_info=error)
    return Refusal("internal_error", "The service failed unexpectedly. Its log has the details.")


def _fault_view(fault: Fault) -> FaultView:
    view: FaultView = {"loc": list(fault.loc), "message": fault.message}
    if fault.line is not None:
        view["line"] = fault.line
    if fault.column is not None:
        view["column"] = fault.column[:200]
    return view


def problem(error: Exception) -> Response:
    refusal = as_refusal(error)
    status = STATUS[refusal.code]
    body: Problem = {
        "status": status,
        "title": HTTPStatus(status).phrase,
        "detail": refusal.detail,
        "code": refusal.code,
    }
    if refusal.faults:
        body["errors"] = [_fault_view(fault) for fault in refusal.faults]
    headers = {"Allow": refusal.allowed} if isinstance(refusal, MethodNotAllowed) else _HEADERS.get(status)
    return Response(encode(body), status, headers, MEDIA_TYPE)
