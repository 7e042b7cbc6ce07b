"""The tables of outcomes, reviewers' decisions, alarms and webhooks."""

import sqlalchemy as sa

from app.access.callers import Caller
from app.storage.tables import Key, metadata, primary, record_table, required, salt


def feedback_lock(caller: Caller) -> str:
    """Whoever stores a personal text about a prediction takes this lock, and so does an erasure."""
    return f"feedback in {caller.project}"


# Each row holds labels that arrived together for one request. Of two for one position, the later holds.
outcomes = record_table(
    "outcomes",
    required("predictor", sa.Text),
    required("revision", sa.Integer),
    required("request_key", Key),
    # A JSON list of [position, label, share of the label that the answer covered], with true after
    # them if the label is none of the classes.
    required("labels", sa.Text),
    # Under `candidates` a label above is only a place. This JSON list has their texts, which are personal.
    sa.Column("answers", sa.Text),
    salt(),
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
    # For a spot check: 1 if the answer held the label, else 0.
    sa.Column("was_right", sa.Integer),
    # Under `candidates`, the label's JSON is here, since it is personal, and `label` is null.
    sa.Column("answer", sa.Text),
    salt(),
    sa.UniqueConstraint("request_key", "position", name="reviews_unique"),
    sa.Index("reviews_by_age", "project", "request_key"),
)

# `stratum` is the JSON of a class or group, or null. The columns after it are those of a `drift.Firing`.
alarms = record_table(
    "alarms",
    required("predictor", sa.Text),
    required("model_version", sa.Text),
    required("calibration_id", sa.Text),
    sa.Column("stratum", sa.Text),
    required("cause", sa.Text),
    *(required(name, Key) for name in ("began_key", "tipped_key", "after_outcomes", "outcomes", "misses")),
    sa.Index("alarms_by_predictor", "project", "predictor", "key"),
)

# An alarm is open until it has a row here.
closings = record_table(
    "closings",
    required("alarm", Key),
    required("status", sa.Text),
    sa.Column("note", sa.Text),
    sa.UniqueConstraint("alarm", name="closings_unique"),
)

_WATCHED = ("project", "predictor", "calibration_id")

# Each row says how far the drift tests of a calibration under a predictor have come; see `alarms.watches`.
watches = sa.Table(
    "watches",
    metadata,
    *(primary(name, sa.Text) for name in _WATCHED),
    required("version", Key),
    required("last_outcome", Key),
    required("read_until", Key),
    required("floor", Key),
    required("early", Key),
    sa.Column("due", Key),
    required("outcomes", Key),
    required("evidence", sa.Double),
    required("firings", sa.Text),
)

# Each row is the state of a watch's tests after the outcomes of the predictions before the key `until`.
watch_states = sa.Table(
    "watch_states",
    metadata,
    *(primary(name, sa.Text) for name in _WATCHED),
    primary("until"),
    required("outcomes", Key),
    required("state", sa.LargeBinary),
)

# Each row asks for a predictor's alarms to be brought up to date, because of the record with this key.
# For outcomes, it gives their revision and the oldest request that they label.
watch_queue = sa.Table(
    "watch_queue",
    metadata,
    primary("key"),
    required("project", sa.Text),
    required("predictor", sa.Text),
    sa.Column("revision", sa.Integer),
    sa.Column("first_request", Key),
)

# These are no records, since a URL and a secret must be removable.
webhooks = sa.Table(
    "webhooks",
    metadata,
    primary("key"),
    required("project", sa.Text),
    sa.Column("created_by", sa.Text),
    required("url", sa.Text),
    required("events", sa.Text),
    required("secret", sa.Text),
)

events = sa.Table("events", metadata, primary("key"), required("type", sa.Text), required("body", sa.Text))

# Each row is one event for one webhook. `due` is null once it has been delivered or given up.
deliveries = sa.Table(
    "deliveries",
    metadata,
    primary("key"),
    required("webhook", Key),
    required("event", Key),
    required("attempts", sa.Integer),
    sa.Column("due", Key),
    sa.Column("tried", Key),
    sa.Column("response_status", sa.Integer),
    sa.Column("error", sa.Text),
    sa.Index("deliveries_by_webhook", "webhook", "key"),
    sa.Index("deliveries_by_time", "due", "webhook"),
)
