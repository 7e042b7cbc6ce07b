"""The tables of projects, API keys, their revocations, and console sessions."""

import sqlalchemy as sa

from app.storage.tables import Key, metadata, primary, record_table, required

# Each row makes a project or changes its settings, and the newest holds. The default project needs none.
projects = record_table(
    "projects", sa.Column("keep_days", sa.Integer), sa.Index("projects_by_name", "project", "key")
)

api_keys = record_table(
    "api_keys",
    required("name", sa.Text),
    required("scopes", sa.Text),
    # A secret is 256 random bits, so a fast hash is enough: there is nothing to guess.
    required("secret_sha256", sa.Text),
    sa.UniqueConstraint("secret_sha256", name="api_keys_unique"),
)

revocations = record_table(
    "revocations", required("api_key", Key), sa.UniqueConstraint("api_key", name="revocations_unique")
)

sessions = sa.Table(
    "sessions",
    metadata,
    primary("digest", sa.Text),
    required("started", Key),
    # The hash of the API key that signed in; null for the admin key.
    sa.Column("secret_sha256", sa.Text),
)
