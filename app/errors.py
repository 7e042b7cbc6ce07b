"""The one family of errors. `app.web.problems` gives each code its HTTP status."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Literal, NamedTuple

Code = Literal[
    "unreadable_body",
    "unauthorized",
    "forbidden",
    "not_found",
    "method_not_allowed",
    "request_timeout",
    "model_mismatch",
    "development_data_reused",
    "incomplete_outcomes",
    "not_in_review",
    "already_reviewed",
    "retired",
    "archived",
    "precondition_failed",
    "too_large",
    "unsupported_media_type",
    "invalid_value",
    "duplicate_id",
    "repeated_unit",
    "ambiguous_item",
    "idempotency_key_reused",
    "internal_error",
    "overloaded",
    "storage_unavailable",
]
Location = tuple[str | int, ...]

MAX_FAULTS = 20


class Fault(NamedTuple):
    loc: Location
    message: str
    line: int | None = None
    column: str | None = None
    """With `line`, the place in a file."""

    def __str__(self) -> str:
        if self.line is not None:
            column = "" if self.column is None else f", column {quote(self.column)}"
            return f"line {self.line}{column}: {self.message}"
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.loc)
        path += "" if self.column is None else f" (column {quote(self.column)})"
        return f"{path.removeprefix('.')}: {self.message}" if path else self.message


class Refusal(Exception):
    """A request that is not carried out. `detail` says what is wrong, where, and what to send instead."""

    def __init__(self, code: Code, detail: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.faults = faults


def invalid(faults: Iterable[Fault], code: Code = "invalid_value") -> Refusal:
    first = list(islice(faults, MAX_FAULTS))
    more = " (`errors` lists more)" if len(first) > 1 else ""
    return Refusal(code, f"{first[0]}{more}", first)


def invalid_field(field: str, message: str) -> Refusal:
    return invalid([Fault((field,), message)])


class Limit(NamedTuple):
    value: int
    what: str
    setting: str | None = None

    def check(self, amount: int) -> None:
        if amount > self.value:
            remedy = f", or raise COVERSET_{self.setting.upper()}" if self.setting else ""
            raise Refusal(
                "too_large", f"The request has more than {self.value:,} {self.what}. Send less{remedy}."
            )


def quote(value: object) -> str:
    """A caller's value, made short and printable for a message."""
    text = repr(value[:120] if isinstance(value, str) else value)
    return text if len(text) <= 120 else f"{text[:117]}..."


def listing(values: Sequence[object], spell: Callable[[object], str] = str, most: int = 20) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(spell, values[:most])) + more


def quote_all(values: Sequence[object]) -> str:
    return listing(values, quote)
