"""The schema, and the triggers that make records immutable.

Alembic's batch mode rebuilds a SQLite table without its triggers: a migration that uses it must put
them back.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
INT, TEXT, BYTES = sa.Integer, sa.Text, sa.LargeBinary


def columns(*, nullable: bool = False, **kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable, autoincrement=False) for name, kind in kinds.items()]


def create(name: str, primary: list[str], *items: Any, **options: Any) -> None:
    op.create_table(name, *items, sa.PrimaryKeyConstraint(*primary), **options)


def create_records(name: str, *items: Any, unique: tuple[str, ...] = (), deletable: str = "FALSE") -> None:
    constraints = [sa.UniqueConstraint(*unique, name=f"{name}_unique")] if unique else []
    head = [*columns(key=KEY, created_at=TEXT), *columns(created_by=TEXT, nullable=True)]
    create(name, ["key"], *head, *items, *constraints)
    protect(name, [("key",), unique] if unique else [("key",)], deletable)


def protect(table: str, identities: list[tuple[str, ...]], deletable: str) -> None:
    """Refuses every change to a row, and its deletion unless the SQL condition `deletable` holds."""
    if op.get_bind().dialect.name == "sqlite":
        # INSERT OR REPLACE deletes the old row without firing a delete trigger.
        clashes = (" AND ".join(f'"{c}" = NEW."{c}"' for c in identity) for identity in identities)
        replaces = " OR ".join(f"EXISTS (SELECT 1 FROM {table} WHERE {clash})" for clash in clashes)
        for event, when in [("UPDATE", "TRUE"), ("DELETE", f"NOT ({deletable})"), ("INSERT", replaces)]:
            op.execute(
                f"CREATE TRIGGER {table}_no_{event.lower()} BEFORE {event} ON {table} WHEN {when} "
                f"BEGIN SELECT RAISE(ABORT, '{table} are immutable'); END"
            )
        return
    op.execute(
        f"CREATE FUNCTION {table}_guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        f"IF TG_OP = 'DELETE' THEN IF {deletable} THEN RETURN OLD; END IF; END IF; "
        f"RAISE EXCEPTION '{table} are immutable' USING ERRCODE = 'restrict_violation'; END $$"
    )
    for name, events, each in [("change", "UPDATE OR DELETE", "ROW"), ("truncate", "TRUNCATE", "STATEMENT")]:
        op.execute(
            f"CREATE TRIGGER {table}_no_{name} BEFORE {events} ON {table} "
            f"FOR EACH {each} EXECUTE FUNCTION {table}_guard()"
        )


def store_uncompressed(table: str, *names: str) -> None:
    """Packed floats barely compress, and PostgreSQL would spend most of a commit trying."""
    if op.get_bind().dialect.name == "postgresql":
        for name in names:
            op.execute(f"ALTER TABLE {table} ALTER COLUMN {name} SET STORAGE EXTERNAL")


def upgrade() -> None:
    create(
        "pending",
        ["first_key"],
        *columns(first_key=KEY, kind=TEXT, records=INT, weight=INT, digests=BYTES),
    )
    create("epoch", ["id"], *columns(id=KEY, value=KEY))
    op.execute("INSERT INTO epoch VALUES (1, 0)")
    create_integrity()
    create_keys()
    create_calibrations()
    create_predictors()
    create_predictions()
    create_outcomes()
    create_lookups()


def create_integrity() -> None:
    create(
        "seals", ["number"], *columns(number=KEY, created_at=TEXT, previous=TEXT, hash=TEXT, entries=BYTES)
    )
    protect("seals", [("number",)], "FALSE")
    store_uncompressed("seals", "entries")
    store_uncompressed("pending", "digests")
    create_records(
        "archives",
        *columns(first_key=KEY, last_key=KEY, predictions=INT),
        *columns(file=TEXT, file_sha256=TEXT, records_sha256=TEXT, request_keys=BYTES),
    )
    op.create_index("archives_by_range", "archives", ["last_key", "first_key"])


def create_keys() -> None:
    create_records(
        "api_keys", *columns(name=TEXT, scopes=TEXT, secret_sha256=TEXT), unique=("secret_sha256",)
    )
    create_records("revocations", *columns(api_key=KEY), unique=("api_key",))
    create(
        "sessions",
        ["digest"],
        *columns(digest=TEXT, started=KEY),
        *columns(secret_sha256=TEXT, nullable=True),
    )


def create_calibrations() -> None:
    create_records(
        "calibrations",
        *columns(id=TEXT, model_version=TEXT, score=TEXT, alpha=TEXT, digest=TEXT),
        *columns(description=TEXT, nullable=True),
        *columns(examples=INT, examples_sha256=TEXT, recipe=TEXT, cutoffs=TEXT, findings=TEXT),
        unique=("digest",),
    )
    op.create_index("calibrations_by_model", "calibrations", ["model_version", "key"])
    create(
        "example_chunks",
        ["calibration_key", "first_row"],
        *columns(calibration_key=KEY, first_row=INT, examples=INT),
        *columns(scores=BYTES, inexact=BYTES, labels=BYTES),
        *columns(weights=BYTES, draws=BYTES, fingerprints=BYTES, nullable=True),
        *columns(texts=TEXT, outputs=BYTES),
    )
    unpublished = "NOT EXISTS (SELECT 1 FROM calibrations WHERE key = OLD.calibration_key)"
    protect("example_chunks", [("calibration_key", "first_row")], unpublished)
    store_uncompressed("example_chunks", "scores", "labels", "fingerprints", "texts", "outputs")
    create_records(
        "comparisons",
        *columns(model_version=TEXT, findings=TEXT, unit_fingerprints=BYTES, fingerprints=BYTES),
    )
    op.create_index("comparisons_by_model", "comparisons", ["model_version", "key"])


def create_predictors() -> None:
    create_records(
        "revisions",
        *columns(predictor=TEXT, revision=INT, model_version=TEXT, calibration_id=TEXT, policy=TEXT),
        *columns(label_delay_seconds=INT),
        unique=("predictor", "revision"),
    )
    op.create_index("revisions_by_number", "revisions", ["revision", "key"])
    create_records(
        "retirements",
        *columns(predictor=TEXT),
        *columns(model_version=TEXT, nullable=True),
        *columns(after_revision=INT),
    )
    op.create_index("retirements_by_predictor", "retirements", ["predictor"])


def create_predictions() -> None:
    create_records(
        "requests",
        *columns(predictor=TEXT, revision=INT, model_version=TEXT, calibration_id=TEXT),
        *columns(items=INT, empty=INT, oversized=INT, with_p_values=INT),
        *columns(idempotency=BYTES, nullable=True),
        *columns(verdicts=BYTES),
        *columns(item_ids=TEXT, item_groups=TEXT, item_units=TEXT, item_metadata=TEXT, nullable=True),
        *columns(weights=BYTES, draws=BYTES, nullable=True),
        *columns(regions=BYTES, outputs=BYTES),
        deletable="EXISTS (SELECT 1 FROM archives WHERE last_key >= OLD.key AND first_key <= OLD.key)",
    )
    create("idempotency", ["digest"], *columns(digest=BYTES, request_key=KEY), sqlite_with_rowid=False)
    op.create_index("idempotency_by_age", "idempotency", ["request_key"])
    store_uncompressed("requests", "verdicts", "item_ids", "draws", "regions", "outputs")


def create_outcomes() -> None:
    create_records("outcomes", *columns(predictor=TEXT, revision=INT, request_key=KEY, labels=TEXT))
    op.create_index("outcomes_by_request", "outcomes", ["request_key", "key"])
    op.create_index("outcomes_by_predictor", "outcomes", ["predictor"])
    create_records(
        "reviews",
        *columns(predictor=TEXT, revision=INT, request_key=KEY, position=INT, label=TEXT),
        *columns(note=TEXT, nullable=True),
        unique=("request_key", "position"),
    )


def create_lookups() -> None:
    create(
        "fact_blocks",
        ["last_key"],
        *columns(last_key=KEY, first_key=KEY, predictor=TEXT, revision=INT, model_version=TEXT),
        *columns(calibration_id=TEXT, predictions=INT, facts=BYTES),
    )
    op.create_index("fact_blocks_by_revision", "fact_blocks", ["predictor", "revision", "last_key"])
    still_open = sa.text("predictions < 256")
    op.create_index(
        "open_fact_blocks", "fact_blocks", ["predictor"], sqlite_where=still_open, postgresql_where=still_open
    )
    create(
        "block_tags",
        ["tag", "last_key"],
        *columns(tag=KEY, last_key=KEY, first_key=KEY),
        sqlite_with_rowid=False,
    )
    op.create_index("block_tags_by_block", "block_tags", ["last_key"])
    create("item_runs", ["id"], *columns(id=KEY, entries=INT, bits=INT, first_key=KEY, last_key=KEY))
    create("item_pages", ["id"], *columns(id=KEY, entries=BYTES))
    create("group_names", ["tag"], *columns(tag=KEY, name=TEXT))
    store_uncompressed("fact_blocks", "facts")
    store_uncompressed("item_pages", "entries")
