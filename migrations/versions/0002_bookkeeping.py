"""Bookkeeping: receipts for retries, probes, the progress of the indexes, and changes."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("idempotency", sa.Column("receipt", sa.LargeBinary))
    op.create_table(
        "probes",
        sa.Column("key", KEY, primary_key=True, autoincrement=False),
        sa.Column("padding", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "index_progress",
        sa.Column("id", KEY, primary_key=True, autoincrement=False),
        sa.Column("seal", KEY, nullable=False),
        sa.Column("needed", KEY, nullable=False),
    )
    # The previous schema's service indexed records in the transaction that sealed them.
    op.execute("INSERT INTO index_progress SELECT 1, coalesce(max(number), 0), 0 FROM seals")
    op.create_table(
        "changes",
        sa.Column("epoch", KEY, primary_key=True, autoincrement=False),
        sa.Column("subject", sa.Text, nullable=False),
    )
