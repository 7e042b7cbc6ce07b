"""The table of outcomes."""

import sqlalchemy as sa

from app.storage.tables import Key, record_table, required

# Labels that arrived together for the predictions of one request. Of two for one position, the later holds.
outcomes = record_table(
    "outcomes",
    required("predictor", sa.Text),
    required("revision", sa.Integer),
    required("request_key", Key),
    # A JSON list of [position, label, share of the label that the answer covered].
    required("labels", sa.Text),
    sa.Index("outcomes_by_request", "request_key", "key"),
    sa.Index("outcomes_by_predictor", "predictor"),
)
