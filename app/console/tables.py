import sqlalchemy as sa

from app.db.tables import Key, metadata, primary, required

sessions = sa.Table(
    "sessions",
    metadata,
    primary("digest", sa.Text),
    required("started", Key),
    # Of the key that signed in; null for the admin key.
    sa.Column("secret_sha256", sa.Text),
)
