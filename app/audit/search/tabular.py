"""Flattening prediction records into rows for CSV and Parquet. Nested values become JSON text."""

from collections.abc import Callable, Sequence
from types import NoneType
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet
from msgspec import UNSET

from app.audit.search.records import Fields, Records, Same, oldest_first
from app.inputs.spelling import text_of
from app.storage.packing import to_json, to_json_each

TEXT, INTEGER, NUMBER, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_NONE = Same(None)


def _text(value: Any) -> str:
    return to_json(value) if isinstance(value, list | dict) else text_of(value)


# For each kind of column: the type that it holds, and what turns another value into that.
_KINDS: dict[Any, tuple[type, Callable[[Any], Any]]] = {
    TEXT: (str, _text),
    INTEGER: (int, int),
    NUMBER: (float, float),
    FLAG: (bool, bool),
}

# Each entry gives a column, its type, and the field of the record that it is a part of, if any.
_COLUMNS: list[tuple[str, Any, str | None]] = [
    *((name, TEXT, None) for name in ("id", "created_at", "created_by", "predictor")),
    ("revision", INTEGER, None),
    *((name, TEXT, None) for name in ("model_version", "calibration_id", "item_id")),
    ("group", TEXT, "input"),
    ("unit", TEXT, "input"),
    ("set", TEXT, None),
    ("size", INTEGER, None),
    ("lower", NUMBER, "interval"),
    ("upper", NUMBER, "interval"),
    ("closed", FLAG, "interval"),
    ("width", NUMBER, None),
    *((name, TEXT, None) for name in ("condition", "action", "best_guess")),
    ("label", TEXT, None),
    ("covered", FLAG, None),
    ("alpha", NUMBER, None),
    ("n", INTEGER, None),
    ("k", INTEGER, None),
    *((name, NUMBER, None) for name in ("threshold", "tie_tolerance", "threshold_draw")),
    *((name, TEXT, None) for name in ("tie_rule", "score", "policy", "input", "draws", "p_values", "review")),
    *((name, FLAG, None) for name in ("erased", "spot_check")),
    ("lower_threshold", NUMBER, None),
    ("adjustment", INTEGER, None),
    ("by_alpha", TEXT, None),
]
SCHEMA = pa.schema([(name, kind) for name, kind, _ in _COLUMNS])


def columns(page: Sequence[Records]) -> dict[str, list[Any]]:
    """The rows are one revision's after another's; see `oldest_first`."""
    found: dict[str, list[Any]] = {name: [] for name in SCHEMA.names}
    for records in page:
        fields = _flat_fields(records)
        for name, kind, _ in _COLUMNS:
            column = fields.get(name, _NONE)
            if isinstance(column, Same):
                found[name] += _converted([column.value], kind) * len(records.stored)
            else:
                found[name] += _converted(column, kind)
    return found


def _flat_fields(records: Records) -> Fields:
    fields = records.fields.copy()
    for name, _, within in _COLUMNS:
        if isinstance(parts := fields.get(within or ""), list):
            absent = True if name == "closed" else None
            fields[name] = [None if part is None else part.get(name, absent) for part in parts]
    if any(labels := records.labels):
        fields["label"] = [each and each[-1].as_sent for each in labels]
        fields["covered"] = [each and each[-1].is_covered for each in labels]
    return fields


def _converted(values: list[Any], kind: Any) -> list[Any]:
    # Passes over a column run inside built-in functions, since loops of ours would take most of the time.
    ready, convert = _KINDS[kind]
    if (types := set(map(type, values))) <= {ready, NoneType}:
        return values
    if kind is TEXT and types <= {list, dict}:
        return to_json_each(values)
    return [None if value is None or value is UNSET else convert(value) for value in values]


def table(page: Sequence[Records]) -> Any:
    """The newest prediction comes first."""
    return pa.table(columns(page), schema=SCHEMA).take(oldest_first(page)[::-1])


def parquet_writer(file: IO[bytes], schema: Any = SCHEMA) -> Any:
    # Only one column gets statistics, because the writer holds them for each row group until it closes.
    return pyarrow.parquet.ParquetWriter(
        file, schema, compression="zstd", write_page_checksum=True, write_statistics=["created_at"]
    )
