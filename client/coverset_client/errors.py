"""The exceptions and the warning that the client raises. docs/client.md shows their tree."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import httpx

SHOWN_FAULTS = 5


class CoversetError(Exception):
    """Any failure of a call."""

    rows_done: int = 0
    """How many rows of the call were recorded before the piece that failed."""
    may_be_stored: bool = False
    """Whether the service may have stored the request that failed, although no answer came."""
    idempotency_key: str | None = None
    """Pass this to the same call again, and it records no row twice."""


class UnusableInput(CoversetError, ValueError):
    """The arguments cannot be made into a request, so nothing was sent."""


class Unavailable(CoversetError):
    """The service gave no answer, however often it was asked."""

    retry_after: float = 0.0


class ServiceError(CoversetError):
    """The service failed, or the reply was not a Coverset service's."""

    may_be_stored = True


class Refusal(CoversetError):
    """The service refused the request, and stored nothing of it."""

    status: int = 0
    code: str | None = None
    """One of the API's error codes; None if a proxy refused."""
    detail: str = ""
    errors: Sequence[dict[str, Any]] = ()
    """Up to 20 bad values, each with its `loc` and `message`."""

    def locate(self, place: Callable[[dict[str, Any]], str]) -> None:
        """Words the faults of rows anew, for a caller who knows better where they lie."""
        if faults := [fault for fault in self.errors if "line" in fault or row_of(fault) is not None]:
            lines = [f"{place(fault)}: {fault['message'].rstrip('.')}." for fault in faults]
            more = ["There are more faults."] * (len(lines) > SHOWN_FAULTS)
            self.detail = "\n".join([*lines[:SHOWN_FAULTS], *more])
            self.args = (self.detail,)


def row_of(fault: Mapping[str, Any]) -> int | None:
    """Gives the index of the row that a fault lies in, if it lies in one."""
    match fault["loc"]:
        case ["examples" | "items" | "outcomes", int(row), *_]:
            return row
    return None


class Invalid(Refusal):
    """A field, a value or a file is bad (400, 415 and 422)."""


class Unauthorized(Refusal):
    """The key is missing, wrong or revoked (401)."""


class Forbidden(Refusal):
    """The key lacks the scope (403)."""


class NotFound(Refusal):
    """There is no such record (404)."""


class Conflict(Refusal):
    """The request does not fit what is stored, such as a model that is not served (409 and 412)."""


class Gone(Refusal):
    """It was retired, archived, erased or has expired (410)."""


class TooLarge(Refusal):
    """The request is over a limit, and cannot be split any further (413)."""


class CoversetWarning(UserWarning):
    """One of the `warnings` of a calibration, a predictor, a comparison or a backtest."""

    code: str = ""


_REFUSALS: dict[int, type[Refusal]] = {
    **dict.fromkeys((400, 415, 422), Invalid),
    **dict.fromkeys((409, 412), Conflict),
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    410: Gone,
    413: TooLarge,
}
# A proxy may give any of these while the service restarts.
_PASSING = (408, 429, 502, 503, 504)


def error_of(reply: httpx.Response) -> CoversetError:
    """Gives the exception for a reply that is no success."""
    status, problem = reply.status_code, dict[str, Any]()
    if reply.headers.get("content-type") == "application/problem+json":
        problem = reply.json()
    detail = problem.get("detail") or (
        f"Something other than Coverset, at {reply.url.host}, replied {status} {reply.reason_phrase}."
    )
    if status in _PASSING:
        unavailable = Unavailable(detail)
        unavailable.may_be_stored = problem.get("code") not in ("overloaded", "request_timeout")
        with suppress(ValueError):  # A proxy may give a date.
            unavailable.retry_after = float(reply.headers.get("retry-after", 0))
        return unavailable
    if not reply.is_client_error:
        return ServiceError(detail)
    refusal = _REFUSALS.get(status, Refusal)(detail)
    refusal.status, refusal.code, refusal.detail = status, problem.get("code"), detail
    refusal.errors = problem.get("errors", [])
    return refusal


def warn_of(record: Mapping[str, Any]) -> None:
    """Raises a record's warnings at the first line of the caller's own code."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    for notice in record["warnings"]:
        warning = CoversetWarning(f"{notice['message']} ({notice['code']})")
        warning.code = notice["code"]
        warnings.warn(warning, stacklevel=level)
