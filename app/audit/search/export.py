"""The writers that turn pages of prediction records into the pieces of one exported file."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from app.audit.search import tabular
from app.audit.search.records import Records, newest_first, oldest_first

Pages = Iterable[Sequence[Records]]

ROW_GROUP_BYTES = 16 << 20
# A spreadsheet would run such text. A leading apostrophe is guarded too, so that the guard can be undone.
_FORMULA = re.compile(r"['\t\r\n]|[\s\0]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NUMBER = re.compile(r"-\d+(\.\d+)?(e[-+]?\d+)?")
_CALLERS_TEXT = ("created_by", "model_version", "item_id", "group", "unit", "best_guess", "label")
_encoder = msgspec.json.Encoder(decimal_format="number")


def _json_lines(pages: Pages) -> Iterator[bytes]:
    return map(_encoder.encode_lines, map(newest_first, pages))


def _guarded(text: str | None, may_be_number: bool) -> str | None:
    if text and _FORMULA.match(text) and not (may_be_number and _PLAIN_NUMBER.fullmatch(text)):
        return f"'{text}"
    return text


def _csv(pages: Pages) -> Iterator[bytes]:
    def lines(rows: Iterable[Iterable[Any]]) -> bytes:
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
        return text.getvalue().encode()

    yield lines([tabular.SCHEMA.names])
    for records in pages:
        columns = tabular.columns(records)
        for name in _CALLERS_TEXT:
            columns[name] = [_guarded(text, name in ("label", "best_guess")) for text in columns[name]]
        rows = [*zip(*columns.values(), strict=True)]
        yield lines(map(rows.__getitem__, oldest_first(records)[::-1].tolist()))


def _drain(buffer: io.BytesIO) -> bytes:
    """Takes out what has been written so far. The Parquet writer counts its own position in the file."""
    written = buffer.getvalue()
    buffer.seek(0)
    buffer.truncate()
    return written


def _parquet(pages: Pages) -> Iterator[bytes]:
    buffer, group = io.BytesIO(), tabular.table([])
    with tabular.parquet_writer(buffer) as writer:
        for records in pages:
            group = pa.concat_tables([group, tabular.table(records)])
            if group.nbytes >= ROW_GROUP_BYTES:
                writer.write_table(group)
                group = tabular.table([])
            yield _drain(buffer)
        writer.write_table(group)
    yield _drain(buffer)


class Writer(NamedTuple):
    media_type: str
    write: Callable[[Pages], Iterator[bytes]]


WRITERS: dict[str, Writer] = {
    "jsonl": Writer("application/x-ndjson", _json_lines),
    "csv": Writer("text/csv", _csv),
    "parquet": Writer("application/vnd.apache.parquet", _parquet),
}
