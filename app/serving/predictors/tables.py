"""The tables of predictors' revisions and retirements."""

import sqlalchemy as sa

from app.storage.tables import record_table, required

revisions = record_table(
    "revisions",
    required("predictor", sa.Text),
    required("revision", sa.Integer),
    required("model_version", sa.Text),
    required("calibration_id", sa.Text),
    required("policy", sa.Text),
    required("label_delay_seconds", sa.Integer),
    sa.UniqueConstraint("predictor", "revision", name="revisions_unique"),
    sa.Index("revisions_by_number", "revision", "key"),
)

# Takes the revisions up to `after_revision` out of service: one model's, or with no model, all of them.
retirements = record_table(
    "retirements",
    required("predictor", sa.Text),
    sa.Column("model_version", sa.Text),
    required("after_revision", sa.Integer),
    sa.Index("retirements_by_predictor", "predictor"),
)
