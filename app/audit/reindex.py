"""`coverset reindex`, which builds the indexes again from the records."""

from datetime import timedelta

from app.audit.verify.checks import Progress
from app.audit.verify.indexes import false_claims, missing_claims
from app.storage.backlog import Backlog
from app.storage.bulk import batches
from app.storage.idempotency import Claim, claim
from app.storage.tables import idempotency

CLAIMS_AT_ONCE = 1000


def reindex(backlog: Backlog, idempotency_hours: int, progress: Progress) -> None:
    backlog.start_rebuild()
    shown = 0
    for done, goal in backlog.passes():
        progress("Seals", done - shown, goal)
        shown = done

    # The idempotency keys are mended in place. If they were emptied, a retry could be stored a second time.
    with backlog.database.read() as connection:
        wrong = dict.fromkeys(row.digest for row in connection.execute(false_claims()))
        missing = connection.execute(missing_claims(timedelta(hours=idempotency_hours)))
        keys = wrong | {row.digest: row.key for row in missing}
    for some in batches(keys, lambda _: 1, CLAIMS_AT_ONCE):
        with backlog.database.write() as connection:
            connection.execute(idempotency.delete().where(idempotency.c.digest.in_(some)))
            claim(connection, (Claim(digest, key) for digest in some if (key := keys[digest])))
