"""Flattening prediction records into rows for CSV and Parquet. Nested values become JSON text."""

from collections.abc import Callable, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet

from app.audit.search.schemas import PredictionRecord
from app.inputs.spelling import text_of
from app.storage.packing import to_json

TEXT, INTEGER, NUMBER, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()


def _text(value: Any) -> str:
    return to_json(value) if isinstance(value, list | dict) else text_of(value)


_CONVERT: dict[Any, Callable[[Any], Any]] = {TEXT: _text, INTEGER: int, NUMBER: float, FLAG: bool}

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
    found = {}
    for name, kind, within in _COLUMNS:
        convert, default = _CONVERT[kind], True if name == "closed" else None
        parts = records if within is None else [record.get(within) for record in records]
        values = [part.get(name, default) if part else None for part in parts]
        is_done = (str,) if kind is TEXT else ()
        found[name] = [
            value if value is None or type(value) in is_done else convert(value) for value in values
        ]
    return found


def table(records: Sequence[PredictionRecord]) -> Any:
    return pa.table(columns(records), schema=SCHEMA)


def parquet_writer(file: IO[bytes], schema: Any = SCHEMA) -> Any:
    # Only one column gets statistics, because the writer holds them for each row group until it closes.
    return pyarrow.parquet.ParquetWriter(
        file, schema, compression="zstd", write_page_checksum=True, write_statistics=["created_at"]
    )
