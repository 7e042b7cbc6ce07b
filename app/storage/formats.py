"""The record formats, which say what columns a record's digest covers, and in what order.

The chain names each record's format: the table's name for version 1, then "requests/2" and so on.
docs/audit.md publishes these lists. Never change a released one; a new column needs a new format.

The columns after a bar are personal. They are hashed apart from the others, so that an erasure can replace
them and still prove that the others are unchanged.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from app.errors import Broken
from app.storage.tables import DEFAULT_PROJECT

_LISTS = {
    "calibrations": "key created_at created_by id model_version score alpha digest description examples "
    "examples_sha256 recipe cutoffs findings",
    "calibrations/2": "key created_at created_by project id model_version score alpha description examples "
    "examples_sha256 recipe cutoffs findings | digest names_sha256 salt",
    # Chunks have no seals of their own. They are in the version of their calibration.
    "example_chunks": "calibration_key first_row examples scores inexact labels weights draws fingerprints "
    "texts outputs",
    "example_chunks/2": "calibration_key first_row project examples scores inexact labels weights draws "
    "candidate_scores outputs | fingerprints texts",
    "comparisons": "key created_at created_by model_version findings unit_fingerprints fingerprints",
    "comparisons/2": "key created_at created_by project model_version findings "
    "| unit_fingerprints fingerprints salt",
    "revisions": "key created_at created_by predictor revision model_version calibration_id policy "
    "label_delay_seconds",
    "revisions/2": "key created_at created_by project predictor revision model_version calibration_id policy "
    "label_delay_seconds adapt extra_alphas",
    "retirements": "key created_at created_by predictor model_version after_revision",
    "retirements/2": "key created_at created_by project predictor model_version after_revision",
    "requests": "key created_at created_by predictor revision model_version calibration_id items empty "
    "oversized with_p_values idempotency verdicts item_ids item_groups item_units item_metadata weights "
    "draws regions outputs",
    "requests/2": "key created_at created_by project predictor revision model_version calibration_id items "
    "empty oversized with_p_values verdicts item_groups weights draws regions spot_checks candidate_scores "
    "adjustment other_answers outputs "
    "| idempotency item_ids item_units item_metadata item_erased item_candidates salt",
    "outcomes": "key created_at created_by predictor revision request_key labels",
    "outcomes/2": "key created_at created_by project predictor revision request_key labels | answers salt",
    "reviews": "key created_at created_by predictor revision request_key position label note",
    "reviews/2": "key created_at created_by project predictor revision request_key position label "
    "was_right | note answer salt",
    "api_keys": "key created_at created_by name scopes secret_sha256",
    "api_keys/2": "key created_at created_by project name scopes secret_sha256",
    "revocations": "key created_at created_by api_key",
    "revocations/2": "key created_at created_by project api_key",
    "archives": "key created_at created_by first_key last_key predictions file file_sha256 records_sha256 "
    "request_keys",
    "archives/2": "key created_at created_by project first_key last_key predictions file file_sha256 "
    "records_sha256 request_keys replaces",
    "projects": "key created_at created_by project keep_days",
    "expiries": "key created_at created_by project setting first_key last_key predictions request_keys "
    "outcome_keys review_keys",
    "alarms": "key created_at created_by project predictor model_version calibration_id stratum cause "
    "began_key tipped_key after_outcomes outcomes misses",
    "adjustments": "key created_at created_by project predictor calibration_id number stratum stratum_tag "
    "outcomes counted tracks evidence",
    "closings": "key created_at created_by project alarm status note",
    "erasures": "key created_at created_by project by counts",
    "redactions": "key created_at created_by project erasure record_table record_key public before after",
}


class Format(NamedTuple):
    public: tuple[str, ...]
    personal: tuple[str, ...]
    """A record's last personal column is its salt."""

    @classmethod
    def parse(cls, listed: str) -> "Format":
        public, _, personal = listed.partition("|")
        return cls(tuple(public.split()), tuple(personal.split()))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.public + self.personal


FORMATS = {name: Format.parse(listed) for name, listed in _LISTS.items()}


def table_of(format_name: str) -> str:
    return format_name.partition("/")[0]


def erasable(format_name: str) -> str:
    """Gives a record's format after an erasure. Version 1 has no personal columns, and becomes 2."""
    return format_name if "/" in format_name else f"{format_name}/2"


def format_of(table: str, row: Mapping[Any, Any]) -> str:
    """Gives the format of a record that has personal values: the oldest that has all its filled columns."""
    filled = {column for column, value in row.items() if value is not None and column != "project"}
    return next(
        name for name, form in FORMATS.items() if table_of(name) == table and filled <= set(form.columns)
    )


def covered_values(format_name: str, row: Mapping[Any, Any]) -> tuple[list[Any], list[Any]]:
    """Returns a stored row's public and personal values. Raises Broken if another column is filled."""
    others = dict(row)
    public, personal = ([others.pop(column) for column in part] for part in FORMATS[format_name])
    for column, value in others.items():
        if value != (DEFAULT_PROJECT if column == "project" else None):
            raise Broken(
                f"the row of {table_of(format_name)} with the key {public[0]} was changed: it has a value in "
                f"{column}, a column that its format lacks"
            )
    return public, personal
