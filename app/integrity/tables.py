import sqlalchemy as sa

from app.db.tables import metadata, primary, required

# The hash chain. Triggers keep its rows as they are, like records.
seals = sa.Table(
    "seals",
    metadata,
    primary("number"),
    required("created_at", sa.Text),
    required("previous", sa.Text),
    required("hash", sa.Text),
    # MessagePack: a list of [table, first key, the digests of the records from that key on].
    required("entries", sa.LargeBinary),
)
