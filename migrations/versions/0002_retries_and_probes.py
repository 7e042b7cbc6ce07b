"""Idempotency keys for every kind of request, and a table for probing whether commits succeed."""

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
        "changes",
        sa.Column("epoch", KEY, primary_key=True, autoincrement=False),
        sa.Column("subject", sa.Text, nullable=False),
    )
