"""Projects, erasure, expiry, alarms, candidates and adaptation; and the bookkeeping for them and for retries.

No stored record is rewritten: a new column reads as NULL on old rows, and `project` as "default".
"""

from hashlib import sha256
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
INT, TEXT, BYTES = sa.Integer, sa.Text, sa.LargeBinary

OLD_RECORDS = (
    "calibrations example_chunks comparisons revisions retirements requests outcomes reviews "
    "api_keys revocations archives"
)
NEW_RECORDS = "projects expiries erasures redactions alarms closings adjustments"
# These columns may change, in the transaction that stores a redaction of their record.
ERASABLE = {
    "calibrations": "digest examples_sha256 names_sha256 salt",
    "example_chunks": "fingerprints texts",
    "comparisons": "unit_fingerprints fingerprints salt",
    "requests": "idempotency item_ids item_units item_metadata item_erased item_candidates salt",
    "outcomes": "answers salt",
    "reviews": "note answer salt",
}
_HOLDS = (
    "EXISTS (SELECT 1 FROM {} "
    "WHERE project = OLD.project AND last_key >= OLD.{key} AND first_key <= OLD.{key})"
)
DELETABLE = {
    "example_chunks": "NOT EXISTS (SELECT 1 FROM calibrations WHERE key = OLD.calibration_key)",
    "requests": " OR ".join(_HOLDS.format(table, key="key") for table in ("archives", "expiries")),
    "outcomes": _HOLDS.format("expiries", key="request_key"),
    "reviews": _HOLDS.format("expiries", key="request_key"),
}


def columns(*, nullable: bool = False, **kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable, autoincrement=False) for name, kind in kinds.items()]


def project() -> sa.Column[Any]:
    return sa.Column("project", TEXT, nullable=False, server_default="default")


def create(name: str, primary: list[str], *items: Any) -> None:
    op.create_table(name, *items, sa.PrimaryKeyConstraint(*primary))


def create_records(name: str, *items: Any) -> None:
    head = [*columns(key=KEY, created_at=TEXT), *columns(created_by=TEXT, nullable=True), project()]
    create(name, ["key"], *head, *items)


def add(table: str, **kinds: Any) -> None:
    for column in columns(nullable=True, **kinds):
        op.add_column(table, column)


def reindex(name: str, table: str, *names: str) -> None:
    op.drop_index(name, table, if_exists=True)
    op.create_index(name, table, list(names))


def is_sqlite() -> bool:
    return op.get_bind().dialect.name == "sqlite"


def upgrade() -> None:
    for table in OLD_RECORDS.split():
        unprotect(table)
    create_bookkeeping()
    create_projects()
    create_erasure()
    add_candidates_and_spot_checks()
    create_adjustments()
    create_alarms()
    create_webhooks()
    for table in f"{OLD_RECORDS} {NEW_RECORDS}".split():
        protect(table)


def create_bookkeeping() -> None:
    create(
        "receipts",
        ["key"],
        *columns(key=KEY),
        project(),
        *columns(first_subject=KEY, last_subject=KEY, digest=BYTES, nullable=True),
        *columns(receipt=BYTES),
    )
    create("probes", ["key"], *columns(key=KEY, padding=BYTES))
    create("changes", ["epoch"], *columns(epoch=KEY, subject=TEXT))
    create("index_progress", ["id"], *columns(id=KEY, seal=KEY, needed=KEY))
    # The previous schema's service indexed records in the transaction that sealed them.
    op.execute("INSERT INTO index_progress SELECT 1, coalesce(max(number), 0), 0 FROM seals")
    op.create_table("reserve", *columns(padding=sa.BigInteger))
    if not is_sqlite():
        op.execute("ALTER TABLE reserve SET (fillfactor = 10)")


def create_projects() -> None:
    create_records("projects", *columns(keep_days=INT, nullable=True))
    op.create_index("projects_by_name", "projects", ["project", "key"])
    for table in (*OLD_RECORDS.split(), "fact_blocks"):
        op.add_column(table, project())
    for table, unique in (("calibrations", ["digest"]), ("revisions", ["predictor", "revision"])):
        with op.batch_alter_table(table) as batch:
            batch.drop_constraint(f"{table}_unique", type_="unique")
            batch.create_unique_constraint(f"{table}_unique", ["project", *unique])
            if table == "calibrations":
                batch.alter_column("digest", nullable=True)
    reindex("archives_by_range", "archives", "project", "last_key", "first_key")
    reindex("outcomes_by_predictor", "outcomes", "project", "predictor")
    reindex("fact_blocks_by_revision", "fact_blocks", "project", "predictor", "revision", "last_key")
    tag = int.from_bytes(sha256(b"project=default").digest()[:8]) >> 1
    op.execute(f"INSERT INTO block_tags SELECT {tag}, last_key, first_key FROM fact_blocks")


def create_erasure() -> None:
    add("calibrations", names_sha256=TEXT, salt=BYTES)
    add("comparisons", salt=BYTES)
    add("requests", item_erased=TEXT, salt=BYTES)
    add("reviews", salt=BYTES)
    add("archives", replaces=KEY)
    create_records("erasures", *columns(by=TEXT, counts=TEXT))
    op.create_index("erasures_by_project", "erasures", ["project", "key"])
    create_records(
        "redactions",
        *columns(erasure=KEY, record_table=TEXT, record_key=KEY, public=BYTES, before=BYTES, after=BYTES),
    )
    op.create_index("redactions_by_record", "redactions", ["record_table", "record_key", "key"])
    create("unwiped", ["name", "first_key", "last_key"], *columns(name=TEXT, first_key=KEY, last_key=KEY))
    # The item index now holds units too.
    op.execute(
        "UPDATE index_progress SET seal = -1, needed = seal "
        "WHERE EXISTS (SELECT 1 FROM requests WHERE item_units IS NOT NULL)"
    )

    create_records(
        "expiries",
        *columns(setting=KEY, first_key=KEY, last_key=KEY, predictions=INT),
        *columns(request_keys=BYTES, outcome_keys=BYTES, review_keys=BYTES),
    )
    op.create_index("expiries_by_range", "expiries", ["project", "last_key", "first_key"])
    op.create_index("fact_blocks_by_age", "fact_blocks", ["project", "first_key"])
    for table in ("outcomes", "reviews"):
        op.create_index(f"{table}_by_age", table, ["project", "request_key"])


def add_candidates_and_spot_checks() -> None:
    add("example_chunks", candidate_scores=BYTES)
    add("requests", spot_checks=BYTES, candidate_scores=BYTES, item_candidates=TEXT)
    add("outcomes", answers=TEXT, salt=BYTES)
    add("reviews", was_right=INT, answer=TEXT)


def create_adjustments() -> None:
    add("revisions", adapt=INT, extra_alphas=TEXT)
    add("requests", adjustment=KEY, other_answers=BYTES)
    owner = "project", "predictor", "calibration_id"
    create_records(
        "adjustments",
        *columns(predictor=TEXT, calibration_id=TEXT, number=KEY, stratum=TEXT, stratum_tag=KEY),
        *columns(outcomes=KEY, counted=KEY, tracks=BYTES, evidence=BYTES),
        sa.UniqueConstraint(*owner, "stratum_tag", "number", name="adjustments_unique"),
    )
    op.create_index("adjustments_by_number", "adjustments", ["project", "predictor", "number"])
    op.create_index("adjustments_by_calibration", "adjustments", [*owner, "number"])


def create_alarms() -> None:
    create_records(
        "alarms",
        *columns(predictor=TEXT, model_version=TEXT, calibration_id=TEXT),
        *columns(stratum=TEXT, nullable=True),
        *columns(cause=TEXT),
        *columns(began_key=KEY, tipped_key=KEY, after_outcomes=KEY, outcomes=KEY, misses=KEY),
    )
    op.create_index("alarms_by_predictor", "alarms", ["project", "predictor", "key"])
    unique = sa.UniqueConstraint("alarm", name="closings_unique")
    create_records("closings", *columns(alarm=KEY, status=TEXT), *columns(note=TEXT, nullable=True), unique)
    watched: dict[str, Any] = {"project": TEXT, "predictor": TEXT, "calibration_id": TEXT}
    create(
        "watches",
        [*watched],
        *columns(**watched, version=KEY, last_outcome=KEY, read_until=KEY, floor=KEY, early=KEY),
        *columns(due=KEY, nullable=True),
        *columns(outcomes=KEY, evidence=sa.Double, firings=TEXT),
    )
    create("watch_states", [*watched, "until"], *columns(**watched, until=KEY, outcomes=KEY, state=BYTES))
    create(
        "watch_queue",
        ["key"],
        *columns(key=KEY, project=TEXT, predictor=TEXT),
        *columns(revision=INT, first_request=KEY, nullable=True),
    )
    # Every calibration that has outcomes is tested at once, and those outcomes by the rule that they had.
    op.execute(
        "INSERT INTO watches SELECT project, predictor, calibration_id, 0, max(outcomes.key), 0, 0, "
        "max(request_key), 0, 0, 0, '[]' FROM outcomes JOIN revisions USING (project, predictor, revision) "
        "GROUP BY project, predictor, calibration_id"
    )


def create_webhooks() -> None:
    create(
        "webhooks",
        ["key"],
        *columns(key=KEY, project=TEXT),
        *columns(created_by=TEXT, nullable=True),
        *columns(url=TEXT, events=TEXT, secret=TEXT),
    )
    create("events", ["key"], *columns(key=KEY, type=TEXT, body=TEXT))
    create(
        "deliveries",
        ["key"],
        *columns(key=KEY, webhook=KEY, event=KEY, attempts=INT),
        *columns(due=KEY, tried=KEY, response_status=INT, error=TEXT, nullable=True),
    )
    op.create_index("deliveries_by_webhook", "deliveries", ["webhook", "key"])
    op.create_index("deliveries_by_time", "deliveries", ["due", "webhook"])


def unprotect(table: str) -> None:
    if is_sqlite():
        for event in ("update", "delete", "insert"):
            op.execute(f"DROP TRIGGER IF EXISTS {table}_no_{event}")
    else:
        op.execute(f"DROP FUNCTION IF EXISTS {table}_guard CASCADE")


def protect(table: str) -> None:
    """Refuses every change to a row and its deletion, apart from what ERASABLE and DELETABLE allow."""
    inspector, erasable = sa.inspect(op.get_bind()), ERASABLE.get(table, "").split()
    rules = {"update": ("UPDATE", "TRUE"), "delete": ("DELETE", f"NOT ({DELETABLE.get(table, 'FALSE')})")}
    if erasable:
        owner, key = ("calibrations", "calibration_key") if table == "example_chunks" else (table, "key")
        redacted = (
            "EXISTS (SELECT 1 FROM redactions JOIN pending ON first_key = redactions.key "
            f"WHERE record_table = '{owner}' AND record_key = OLD.{key})"
        )
        fixed = [f'"{c["name"]}"' for c in inspector.get_columns(table) if c["name"] not in erasable]
        rules |= {"update": ("UPDATE", f"NOT {redacted}"), "edit": (f"UPDATE OF {', '.join(fixed)}", "TRUE")}
    if is_sqlite():
        # INSERT OR REPLACE deletes the old row without firing a delete trigger.
        identities = [inspector.get_pk_constraint(table)["constrained_columns"]]
        identities += [unique["column_names"] for unique in inspector.get_unique_constraints(table)]
        clashes = (" AND ".join(f'"{c}" = NEW."{c}"' for c in identity) for identity in identities)
        rules["insert"] = "INSERT", " OR ".join(f"EXISTS (SELECT 1 FROM {table} WHERE {c})" for c in clashes)
    else:
        rules["truncate"] = "TRUNCATE", "TRUE"
    for name, (event, when) in rules.items():
        trigger = f"CREATE TRIGGER {table}_no_{name} BEFORE {event} ON {table}"
        if is_sqlite():
            op.execute(f"{trigger} WHEN {when} BEGIN SELECT RAISE(ABORT, '{table} are immutable'); END")
            continue
        op.execute(
            f"CREATE FUNCTION {table}_no_{name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
            f"IF {when} THEN RAISE EXCEPTION '{table} are immutable' "
            "USING ERRCODE = 'restrict_violation'; END IF; "
            f"RETURN {'OLD' if name == 'delete' else 'NEW'}; END $$"
        )
        each = "STATEMENT" if name == "truncate" else "ROW"
        op.execute(f"{trigger} FOR EACH {each} EXECUTE FUNCTION {table}_no_{name}()")
