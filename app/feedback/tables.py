"""The tables of outcomes and of reviewers' decisions."""

import sqlalchemy as sa

from app.storage.tables import Key, record_table, required, salt

# Each row holds labels that arrived together for one request. Of two for one position, the later holds.
outcomes = record_table(
    "outcomes",
    required("predictor", sa.Text),
    required("revision", sa.Integer),
    required("request_key", Key),
    # A JSON list of [position, label, share of the label that the answer covered].
    required("labels", sa.Text),
    sa.Index("outcomes_by_request", "request_key", "key"),
    sa.Index("outcomes_by_predictor", "project", "predictor"),
    sa.Index("outcomes_by_age", "project", "request_key"),
)


reviews = record_table(
    "reviews",
    required("predictor", sa.Text),
    required("revision", sa.Integer),
    required("request_key", Key),
    required("position", sa.Integer),
    required("label", sa.Text),
    sa.Column("note", sa.Text),
    salt(),
    sa.UniqueConstraint("request_key", "position", name="reviews_unique"),
    sa.Index("reviews_by_age", "project", "request_key"),
)
