"""The helpers that define tables, and the tables that storage itself needs."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()

# Only a column declared INTEGER becomes SQLite's rowid.
Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def required(name: str, kind: Any, *constraints: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *constraints, nullable=False)


def primary(name: str, kind: Any = Key) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def record_table(name: str, *items: sa.schema.SchemaItem) -> sa.Table:
    """Defines an append-only table. Rows enter through `records.append`, and triggers keep them as they are.

    Columns are integers, text or bytes only, so a row reads the same on both databases. Each column must be
    in one of the table's `formats`.
    """
    return sa.Table(
        name,
        metadata,
        primary("key"),
        required("created_at", sa.Text),
        sa.Column("created_by", sa.Text),
        *items,
        info={"record": True},
    )


# Each row is a run of records that `chain` has yet to seal. `kind` is the name of their format.
pending = sa.Table(
    "pending",
    metadata,
    primary("first_key"),
    required("kind", sa.Text),
    required("records", sa.Integer),
    required("weight", sa.Integer),
    required("digests", sa.LargeBinary),
)

# Its one row says that the indexes hold the records of the seals up to `seal`, which is -1 while a rebuild
# empties them. They may be read only once `seal` has reached `needed`, the last seal when the rebuild began.
index_progress = sa.Table(
    "index_progress", metadata, primary("id"), required("seal", Key), required("needed", Key)
)

# The value in its one row rises with every change to what the predict path caches.
epoch = sa.Table("epoch", metadata, primary("id"), required("value", Key))

# Each row is an Idempotency-Key that is remembered; `idempotency.Claim` explains the columns.
idempotency = sa.Table(
    "idempotency",
    metadata,
    primary("digest", sa.LargeBinary),
    required("request_key", Key),
    sa.Column("receipt", sa.LargeBinary),
    sa.Index("idempotency_by_age", "request_key"),
    sqlite_with_rowid=False,
)

# This holds the last test write, made to learn whether commits succeed; see `probes`.
probes = sa.Table("probes", metadata, primary("key"), required("padding", sa.LargeBinary))

# This is the hash chain. Triggers keep its rows as they are, like records.
seals = sa.Table(
    "seals",
    metadata,
    primary("number"),
    required("created_at", sa.Text),
    required("previous", sa.Text),
    required("hash", sa.Text),
    # MessagePack: a list of [format, first key, the digests of the records from that key on].
    required("entries", sa.LargeBinary),
)

# What was changed at each epoch; see `changes`.
changes = sa.Table("changes", metadata, primary("epoch"), required("subject", sa.Text))
