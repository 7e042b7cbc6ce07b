"""The one family of errors. `app.web.problems` gives each code its HTTP status."""

import json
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
    "alarm_closed",
    "retired",
    "archived",
    "expired",
    "erased",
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
MAX_COUNTED = 20_000
_UNSEEN = {"\n": "<line break>", "\r": "<carriage return>", "\t": "<tab>", "\xa0": "<no-break space>"}


class Fault(NamedTuple):
    loc: Location
    message: str
    line: int | None = None
    column: str | None = None
    """The line and the column give the fault's place in a file."""
    output: int | None = None
    """The position of the class whose number is at fault, from which a file's reader finds the column."""

    def __str__(self) -> str:
        """Gives a sentence. If the message starts in lower case, the place is its subject."""
        place, is_of_place = self._place(), self.message[:1].islower()
        joint = "" if not place else " " if is_of_place else ": "
        return f"{place}{joint}{self.message}{'' if self.message.endswith('.') else '.'}"

    def _place(self) -> str:
        column = "" if self.column is None else f", column {quote(self.column)}"
        if self.line is not None:
            return f"Line {self.line}{column}"
        if self.loc == ("file",):
            return "The file" if self.column is None else f"The file's column {quote(self.column)}"
        if column and len(self.loc) > 1 and isinstance(self.loc[1], int):
            return f"Row {self.loc[1] + 1}{column}"
        return "".join(
            f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.loc
        ).removeprefix(".")


class Refusal(Exception):
    """A request that is not carried out. `detail` says what is wrong, where, and what to send instead."""

    def __init__(self, code: Code, detail: str, faults: Sequence[Fault] = (), count: int = 0) -> None:
        """`count` is the number of faults that were found, of which `faults` are the first."""
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.faults = faults
        self.count = max(count, len(faults))

    def changed(self, change: Callable[[Fault], Fault]) -> "Refusal":
        """Gives this refusal with each fault changed, such as by moving it to another row."""
        return invalid(map(change, self.faults), self.code, self.count) if self.faults else self


def invalid(faults: Iterable[Fault], code: Code = "invalid_value", count: int | None = None) -> Refusal:
    """Makes a refusal of some faults. Pass their `count` if it is known, since counting here stops early."""
    rest = iter(faults)
    first = list(islice(rest, MAX_FAULTS))
    if count is None:
        count = len(first) + sum(1 for _ in islice(rest, MAX_COUNTED))
    detail = str(first[0])
    if len(first) > 1:
        # Reading stops at the first part of a request that has faults, so there may always be others.
        unlisted = f", and at least {count - len(first):,} more are not listed" * (count > len(first))
        detail += f" The field `errors` lists {len(first)} errors{unlisted}."
    return Refusal(code, detail, first, count)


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
    """Makes a caller's value short and printable for a message."""
    if isinstance(value, str):
        # A character that cannot be seen is named, which explains a mismatch and cannot forge a log line.
        shown = "".join(c if c.isprintable() else _UNSEEN.get(c, f"<U+{ord(c):04X}>") for c in value[:120])
        text = f'"{shown}"' if "'" in shown else f"'{shown}'"
    else:
        text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 120 else f"{text[:117]}..."


def listing(values: Sequence[object], spell: Callable[[object], str] = str, most: int = 20) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(spell, values[:most])) + more


def quote_all(values: Sequence[object]) -> str:
    return listing(values, quote)


class Broken(Exception):
    """A command found a record or a file that is not as it was sealed."""
