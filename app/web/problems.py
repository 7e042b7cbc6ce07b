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
from app.web.routing import reply

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
# Each code's status and meaning, as the OpenAPI document lists them.
ERRORS: dict[Code, tuple[int, str]] = {
    "unreadable_body": (400, "The body is not valid JSON, or the form or file is cut short or damaged."),
    "unauthorized": (401, "The key is missing, wrong or revoked."),
    "forbidden": (403, "The key may not do this; or the service has no key, and the request is not local."),
    "not_found": (404, "There is no such path, record or project."),
    "method_not_allowed": (405, "The path takes only the methods in `Allow`."),
    "request_timeout": (408, "The body stopped arriving."),
    "model_mismatch": (409, "The predictor does not serve this model, or its task or classes would change."),
    "development_data_reused": (409, "The examples were used in a comparison."),
    "incomplete_outcomes": (409, "Too few predictions, or not a fair sample, are labelled to recalibrate."),
    "not_in_review": (409, "The prediction's action is not `review`, and it is no spot check."),
    "already_reviewed": (409, "The review has been decided."),
    "alarm_closed": (409, "The alarm is no longer open."),
    "retired": (410, "The predictor or model was retired."),
    "archived": (410, "The prediction was archived; `detail` names its file."),
    "expired": (410, "The prediction was older than `keep_days`, and was removed."),
    "erased": (410, "The request with this `Idempotency-Key` was stored, and has since had an erasure."),
    "precondition_failed": (412, "`If-Match` is out of date."),
    "too_large": (413, "The request is over the limit that `detail` names."),
    "unsupported_media_type": (415, "The body is neither JSON nor a supported file."),
    "invalid_value": (422, "A field, parameter or cell is missing, unknown or bad."),
    "duplicate_id": (422, "Two examples have one `id`."),
    "repeated_unit": (422, "Two examples have one `unit`, and there is no `per_unit`."),
    "ambiguous_item": (422, "An outcome's `item_id` matches several predictions."),
    "idempotency_key_reused": (422, "The `Idempotency-Key` came with another body before."),
    "internal_error": (500, "A bug; the service's log has the details."),
    "overloaded": (503, "Too many requests wait. Retry after `Retry-After` seconds."),
    "storage_unavailable": (503, "The database fails. Retry after `Retry-After` seconds."),
}
STATUS = {code: status for code, (status, _) in ERRORS.items()}
ERROR_TABLE = "| Status | Code | Meaning |\n|---|---|---|" + "".join(
    f"\n| {status} | `{code}` | {meaning} |" for code, (status, meaning) in ERRORS.items()
)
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
    more_errors: NotRequired[int]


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


def problem(error: Exception, path: str) -> Response:
    """`path` is the request's, since the Open Inference Protocol has its own form of errors."""
    refusal = as_refusal(error)
    status = STATUS[refusal.code]
    headers = {"Allow": refusal.allowed} if isinstance(refusal, MethodNotAllowed) else _HEADERS.get(status)
    if f"{path}/".startswith("/v2/"):
        return reply({"error": refusal.detail, "code": refusal.code}, status, headers)
    body: Problem = {
        "status": status,
        "title": HTTPStatus(status).phrase,
        "detail": refusal.detail,
        "code": refusal.code,
    }
    if refusal.faults:
        body["errors"] = [_fault_view(fault) for fault in refusal.faults]
    if refusal.count > len(refusal.faults):
        body["more_errors"] = refusal.count - len(refusal.faults)
    return Response(encode(body), status, headers, MEDIA_TYPE)
