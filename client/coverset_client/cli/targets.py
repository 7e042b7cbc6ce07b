"""Writes a run's answers into one Parquet or CSV file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from coverset_client.errors import UnusableInput

ROW_GROUP_BYTES = 16 << 20
# A spreadsheet would run such text. The service's exports guard the same starts.
_FORMULA = r"^(['\t\r\n]|[\s\p{Z}\x00]*[=+\-@＝＋－＠])"  # noqa: RUF001
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def check_target(path: Path) -> None:
    if path.suffix.lower() not in (".parquet", ".pq", ".csv"):
        raise UnusableInput(f"The name of {path} must end in .parquet or .csv.")
    if path.is_dir() or not path.parent.is_dir():
        raise UnusableInput(f"{path} must be a file in a folder that exists.")


def write_answers(replies: Iterator[Any], path: Path) -> None:
    """Takes the service's Arrow tables, of which there is at least one."""
    tables = (
        table.replace_schema_metadata({"classes": table.schema.metadata[b"classes"]}) for table in replies
    )
    is_text = path.suffix.lower() == ".csv"
    rest = map(_as_text, tables) if is_text else tables
    waiting = next(rest)
    with (pyarrow.csv.CSVWriter if is_text else pyarrow.parquet.ParquetWriter)(
        path, waiting.schema
    ) as writer:
        for table in rest:
            if waiting.nbytes >= ROW_GROUP_BYTES:
                writer.write_table(waiting)
                waiting = table
            else:
                waiting = pa.concat_tables([waiting, table])
        writer.write_table(waiting)


def _as_text(table: Any) -> Any:
    def convert(name: str, column: Any) -> Any:
        if name in ("item_id", "best_guess") and pa.types.is_string(column.type):
            return pc.replace_substring_regex(column, _FORMULA, r"'\1", max_replacements=1)
        if not pa.types.is_list(column.type):
            return column
        if column.null_count == len(column):
            return pa.nulls(len(column), pa.string())
        if pa.types.is_struct(column.type.value_type):
            return pa.array(map(_to_json, column.to_pylist()), pa.string())
        # Sets repeat a few classes, so each is written as JSON only once.
        lists = column.combine_chunks()
        members = lists.values.dictionary_encode()
        texts = pa.array(map(_to_json, members.dictionary.to_pylist()), pa.string()).take(members.indices)
        joined = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, texts), ",")
        return pc.binary_join_element_wise("[", joined, "]", "")

    return pa.table([*map(convert, table.column_names, table.columns)], table.column_names)
