"""What the service stores and reports, as dictionaries that also have attributes and show as tables."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from html import escape
from typing import Any
from uuid import UUID

import numpy as np

from coverset_client.errors import UnusableInput

SHOWN_ROWS = 20
# JSON spells an infinity as a string. Only these fields are numbers, since a label may be spelt so too.
UNBOUNDED_FIELDS = {
    *("threshold", "lower_threshold", "score", "lower", "upper", "width"),
    *("mean", "mean_size", "mean_width", "median_width"),
}


class Record(dict[str, Any]):
    """A reply with the fields that the API documents. `record.id` is `record["id"]`."""

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(f"This record has no field {name!r}. It has {', '.join(self)}.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def _repr_html_(self) -> str:
        rows = (f"<tr><th>{escape(name)}</th><td>{_html(value)}</td></tr>" for name, value in self.items())
        return f"<table>{''.join(rows)}</table>"


Named = str | Mapping[str, Any]
"""An id, or the record that has it."""


def id_of(named: Named) -> str:
    return named if isinstance(named, str) else str(named["id"])


def from_json(value: Any, name: str = "") -> Any:
    if name == "metadata":  # It is the caller's own, and comes back as it was sent.
        return value
    if isinstance(value, dict):
        return Record({name: from_json(part, name) for name, part in value.items()})
    if isinstance(value, list):
        return [from_json(part, name) for part in value]
    return float(value) if name in UNBOUNDED_FIELDS and value in ("Infinity", "-Infinity") else value


def plain(value: Any) -> Any:
    """Gives a value that JSON lacks in a form that it has."""
    if isinstance(value, np.floating | Decimal):
        return float(str(value))  # By its digits, so that a float32 of 0.1 is 0.1.
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return sorted(value) if isinstance(value, set | frozenset) else list(value)
    raise UnusableInput(f"A value of the type {type(value).__name__} cannot be sent. Send numbers or text.")


to_json = json.JSONEncoder(separators=(",", ":"), default=plain).encode


def html_table(names: Iterable[str], rows: Iterable[Iterable[Any]], count: int) -> str:
    """Shows some of `count` rows."""
    head = "".join(f"<th>{escape(name)}</th>" for name in names)
    lines = ["".join(f"<td>{_html(cell)}</td>" for cell in row) for row in rows]
    more = f"<p>And {count - len(lines):,} more.</p>" * (count > len(lines))
    return f"<table><tr>{head}</tr>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>{more}"


def _html(value: Any) -> str:
    if isinstance(value, Record):
        if len(text := to_json(value)) > 80:
            return f"<details><summary>{len(value)} fields</summary>{value._repr_html_()}</details>"
        return escape(text)
    if isinstance(value, list) and value and isinstance(value[0], Record):
        return _html_list(value)
    if isinstance(value, list) and len(value) > SHOWN_ROWS:
        return f"{escape(str(value[:SHOWN_ROWS]))} and {len(value) - SHOWN_ROWS:,} more"
    return escape(str(value))


def _html_list(records: Sequence[Record]) -> str:
    names, shown = list(records[0]), records[:SHOWN_ROWS]
    return html_table(names, ([record.get(name) for name in names] for record in shown), len(records))
