"""What all tables share, and those that belong to no concept."""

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
    """An append-only table. Rows enter through `records.append`, and triggers keep them as they are.

    Columns are integers, text or bytes only, so a row reads the same on both databases.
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


# One row for each run of records whose follow-up work is still to do; see `backlog`.
pending = sa.Table(
    "pending",
    metadata,
    primary("first_key"),
    required("kind", sa.Text),
    required("records", sa.Integer),
    required("weight", sa.Integer),
    required("digests", sa.LargeBinary),
)

# One row, whose value rises with every change to what the predict path caches.
epoch = sa.Table("epoch", metadata, primary("id"), required("value", Key))

# The Idempotency-Keys that are remembered; `idempotency.Claim` explains the columns.
idempotency = sa.Table(
    "idempotency",
    metadata,
    primary("digest", sa.LargeBinary),
    required("request_key", Key),
    sa.Column("receipt", sa.LargeBinary),
    sa.Index("idempotency_by_age", "request_key"),
    sqlite_with_rowid=False,
)

# The last write that stored nothing; see `probes`.
probes = sa.Table("probes", metadata, primary("key"), required("padding", sa.LargeBinary))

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

# What was changed at each epoch; see `changes`.
changes = sa.Table("changes", metadata, primary("epoch"), required("subject", sa.Text))
