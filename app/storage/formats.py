"""The record formats, which say what columns a record's digest covers, and in what order.

The chain names each record's format: the table's name for version 1, then "requests/2" and so on.
docs/audit.md publishes these lists. Never change a released one; a new column needs a new format.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from app.errors import Broken

_LISTS = {
    "calibrations": "key created_at created_by id model_version score alpha digest description examples "
    "examples_sha256 recipe cutoffs findings",
    # Chunks have no seals of their own. They are in the version of their calibration.
    "example_chunks": "calibration_key first_row examples scores inexact labels weights draws fingerprints "
    "texts outputs",
    "comparisons": "key created_at created_by model_version findings unit_fingerprints fingerprints",
    "revisions": "key created_at created_by predictor revision model_version calibration_id policy "
    "label_delay_seconds",
    "retirements": "key created_at created_by predictor model_version after_revision",
    "requests": "key created_at created_by predictor revision model_version calibration_id items empty "
    "oversized with_p_values idempotency verdicts item_ids item_groups item_units item_metadata weights "
    "draws regions outputs",
    "outcomes": "key created_at created_by predictor revision request_key labels",
    "reviews": "key created_at created_by predictor revision request_key position label note",
    "api_keys": "key created_at created_by name scopes secret_sha256",
    "revocations": "key created_at created_by api_key",
    "archives": "key created_at created_by first_key last_key predictions file file_sha256 records_sha256 "
    "request_keys",
}
FORMATS = {name: tuple(columns.split()) for name, columns in _LISTS.items()}


def table_of(format_name: str) -> str:
    return format_name.partition("/")[0]


def covered_values(format_name: str, row: sa.Row[Any]) -> Sequence[Any]:
    """Returns the values that a stored row's digest covers. Raises Broken if another column is not NULL."""
    if row._fields == FORMATS[format_name]:
        return tuple(row)
    others = row._asdict()
    values = [others.pop(column) for column in FORMATS[format_name]]
    if filled := [column for column, value in others.items() if value is not None]:
        raise Broken(
            f"the row of {table_of(format_name)} with the key {row[0]} was changed: it has a value in "
            f"{filled[0]}, a column that its format lacks"
        )
    return values
