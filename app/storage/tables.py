"""The helpers that define tables, and the tables that storage itself needs."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()

DEFAULT_PROJECT = "default"

# Only a column declared INTEGER becomes SQLite's rowid.
Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def required(name: str, kind: Any, *constraints: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *constraints, nullable=False)


def primary(name: str, kind: Any = Key) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def project() -> sa.Column[str]:
    """Rows that were stored before there were projects read as the default project's."""
    return sa.Column("project", sa.Text, nullable=False, server_default=DEFAULT_PROJECT)


def salt() -> sa.Column[bytes]:
    """Random bytes that are hashed with a record's personal columns. Erasure replaces them."""
    return sa.Column("salt", sa.LargeBinary)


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
        project(),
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
    sa.Index("idempotency_by_age", "request_key"),
    sqlite_with_rowid=False,
)

# Each row says what a request with an Idempotency-Key did. A prediction request has its record instead.
receipts = sa.Table(
    "receipts",
    metadata,
    primary("key"),
    project(),
    # The range of the records whose people the request's body may have named.
    sa.Column("first_subject", Key),
    sa.Column("last_subject", Key),
    # The request's `idempotency_digest`; null once one of those people was erased.
    sa.Column("digest", sa.LargeBinary),
    required("receipt", sa.LargeBinary),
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

# Each row is the receipt of one person's erasure. `counts` is a JSON object, and nothing names the person.
erasures = record_table(
    "erasures",
    required("by", sa.Text),
    required("counts", sa.Text),
    sa.Index("erasures_by_project", "project", "key"),
)

# Each row gives a record a new digest after an erasure has changed it; see `redaction`.
redactions = record_table(
    "redactions",
    required("erasure", Key),
    required("record_table", sa.Text),
    required("record_key", Key),
    required("public", sa.LargeBinary),
    required("before", sa.LargeBinary),
    required("after", sa.LargeBinary),
    sa.Index("redactions_by_record", "record_table", "record_key", "key"),
)

# Each row names keys of a table whose old values may linger in SQLite's files; see `wiping`.
unwiped = sa.Table("unwiped", metadata, primary("name", sa.Text), primary("first_key"), primary("last_key"))

# Its rows only take up room on PostgreSQL's disk; see `room`.
reserve = sa.Table("reserve", metadata, required("padding", sa.BigInteger))
