"""Flattening prediction records into rows for CSV and Parquet. Nested values become JSON text."""

from collections.abc import Callable, Sequence
from itertools import repeat
from types import NoneType
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet

from app.audit.search.schemas import PredictionRecord
from app.inputs.spelling import text_of
from app.storage.packing import to_json, to_json_each

TEXT, INTEGER, NUMBER, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()


def _text(value: Any) -> str:
    return to_json(value) if isinstance(value, list | dict) else text_of(value)


# For each kind of column: the type that it holds, and what turns another value into that.
_KINDS: dict[Any, tuple[type, Callable[[Any], Any]]] = {
    TEXT: (str, _text),
    INTEGER: (int, int),
    NUMBER: (float, float),
    FLAG: (bool, bool),
}

# Each entry gives a column, its type, and the part of the record that holds it (None for the top level).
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
    ("label", TEXT, "outcome"),
    ("covered", FLAG, "outcome"),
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


def columns(records: Sequence[Any]) -> dict[str, list[Any]]:
    # Passes over a column run inside built-in functions, since loops of ours would take most of the time.
    parts = {
        name: [record.get(name) or {} for record in records] for name in ("input", "interval", "outcome")
    }
    found = {}
    for name, kind, within in _COLUMNS:
        if name == "closed":
            found[name] = [part.get(name, True) if part else None for part in parts["interval"]]
        else:
            found[name] = _converted(
                [*map(dict.get, parts[within] if within else records, repeat(name))], kind
            )
    return found


def _converted(values: list[Any], kind: Any) -> list[Any]:
    ready, convert = _KINDS[kind]
    if (types := set(map(type, values))) <= {ready, NoneType}:
        return values
    if kind is TEXT and types <= {list, dict}:
        return to_json_each(values)
    return [value if value is None or type(value) is ready else convert(value) for value in values]


def table(records: Sequence[PredictionRecord]) -> Any:
    return pa.table(columns(records), schema=SCHEMA)


def parquet_writer(file: IO[bytes], schema: Any = SCHEMA) -> Any:
    # Only one column gets statistics, because the writer holds them for each row group until it closes.
    return pyarrow.parquet.ParquetWriter(
        file, schema, compression="zstd", write_page_checksum=True, write_statistics=["created_at"]
    )
