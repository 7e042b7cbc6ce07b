"""The table of reviewers' decisions."""

import sqlalchemy as sa

from app.storage.tables import Key, record_table, required

reviews = record_table(
    "reviews",
    required("predictor", sa.Text),
    required("revision", sa.Integer),
    required("request_key", Key),
    required("position", sa.Integer),
    required("label", sa.Text),
    sa.Column("note", sa.Text),
    sa.UniqueConstraint("request_key", "position", name="reviews_unique"),
)
