"""The tables of predictors, of their requests, and of what became of old requests."""

import sqlalchemy as sa

from app.storage.tables import Key, record_table, required, salt

revisions = record_table(
    "revisions",
    required("predictor", sa.Text),
    required("revision", sa.Integer),
    required("model_version", sa.Text),
    required("calibration_id", sa.Text),
    required("policy", sa.Text),
    required("label_delay_seconds", sa.Integer),
    # 1 if the thresholds follow outcomes; and a JSON list of numbers. Both are NULL if not in use.
    sa.Column("adapt", sa.Integer),
    sa.Column("extra_alphas", sa.Text),
    sa.UniqueConstraint("project", "predictor", "revision", name="revisions_unique"),
    sa.Index("revisions_by_number", "revision", "key"),
)

# Each row retires the revisions up to `after_revision`: those of one model, or all if it names no model.
retirements = record_table(
    "retirements",
    required("predictor", sa.Text),
    sa.Column("model_version", sa.Text),
    required("after_revision", sa.Integer),
    sa.Index("retirements_by_predictor", "predictor"),
)


# One row for all the predictions of a request, and no index but the key: both keep a commit short.
# Large columns come last, because SQLite must read through a row to reach a later column.
requests = record_table(
    "requests",
    required("predictor", sa.Text),
    required("revision", sa.Integer),
    required("model_version", sa.Text),
    required("calibration_id", sa.Text),
    # How many items the request held, and how many of their answers were empty or oversized.
    required("items", sa.Integer),
    required("empty", sa.Integer),
    required("oversized", sa.Integer),
    required("with_p_values", sa.Integer),
    sa.Column("idempotency", sa.LargeBinary),
    required("verdicts", sa.LargeBinary),
    # JSON lists with one entry an item; null where no item has a value.
    sa.Column("item_ids", sa.Text),
    sa.Column("item_groups", sa.Text),
    sa.Column("item_units", sa.Text),
    sa.Column("item_metadata", sa.Text),
    sa.Column("weights", sa.LargeBinary),
    sa.Column("draws", sa.LargeBinary),
    required("regions", sa.LargeBinary),
    required("outputs", sa.LargeBinary),
    sa.Column("item_erased", sa.Text),
    sa.Column("spot_checks", sa.LargeBinary),
    sa.Column("candidate_scores", sa.LargeBinary),
    sa.Column("item_candidates", sa.Text),
    sa.Column("adjustment", Key),
    sa.Column("other_answers", sa.LargeBinary),
    salt(),
)

# An adjustment has a row for each stratum that it changes, and they share its number.
adjustments = record_table(
    "adjustments",
    required("predictor", sa.Text),
    required("calibration_id", sa.Text),
    required("number", Key),
    # The JSON of a group, of a class's position, or of null; and a hash of that.
    required("stratum", sa.Text),
    required("stratum_tag", Key),
    # The stratum's new outcomes, and all of them so far.
    required("outcomes", Key),
    required("counted", Key),
    # MessagePack of the `Tracks` afterwards, and of the `Evidence` that led to them.
    required("tracks", sa.LargeBinary),
    required("evidence", sa.LargeBinary),
    sa.UniqueConstraint(
        "project", "predictor", "calibration_id", "stratum_tag", "number", name="adjustments_unique"
    ),
    sa.Index("adjustments_by_number", "project", "predictor", "number"),
    sa.Index("adjustments_by_calibration", "project", "predictor", "calibration_id", "number"),
)

# Requests that were moved to a file. The trigger on `requests` lets a row go only inside such a range.
archives = record_table(
    "archives",
    required("first_key", Key),
    required("last_key", Key),
    required("predictions", sa.Integer),
    required("file", sa.Text),
    required("file_sha256", sa.Text),
    required("records_sha256", sa.Text),
    required("request_keys", sa.LargeBinary),
    # The key of an earlier row whose file this one replaces, after an erasure.
    sa.Column("replaces", Key),
    sa.Index("archives_by_range", "project", "last_key", "first_key"),
)
is_current_archive = archives.c.key.not_in(
    sa.select((later := archives.alias()).c.replaces).where(later.c.replaces.is_not(None))
)

# Requests, outcomes and reviews that were removed for their age. The range is that of the requests concerned.
expiries = record_table(
    "expiries",
    # The key of the row of `projects` whose `keep_days` they had passed.
    required("setting", Key),
    required("first_key", Key),
    required("last_key", Key),
    required("predictions", sa.Integer),
    required("request_keys", sa.LargeBinary),
    required("outcome_keys", sa.LargeBinary),
    required("review_keys", sa.LargeBinary),
    sa.Index("expiries_by_range", "project", "last_key", "first_key"),
)
