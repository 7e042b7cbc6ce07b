"""`coverset verify` runs every check. It only reads, from one snapshot, so the service may go on writing."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from app.audit.verify.checks import Progress
from app.audit.verify.indexes import check_indexes
from app.audit.verify.ledger import Ledger
from app.audit.verify.records import check_archives, check_table, check_unknown_columns
from app.audit.verify.results import check_calibrations, replay_all
from app.calibrating.calibrations.service import Calibrations
from app.calibrating.tables import example_chunks
from app.serving.predictions.reader import Reader
from app.serving.tables import archives
from app.storage.backlog import work_in
from app.storage.chain import Checkpoint
from app.storage.engine import Database
from app.storage.tables import metadata


@dataclass(frozen=True)
class Verified:
    records: int
    unsealed: int
    seals: int
    calibrations: int
    archived_predictions: int
    is_reindexing: bool


class Verifier:
    def __init__(self, database: Database, calibrations: Calibrations, reader: Reader) -> None:
        self._database, self._calibrations, self._reader = database, calibrations, reader

    def verify(
        self, checkpoint: Checkpoint | None, replay: bool, folder: Path | None, progress: Progress
    ) -> Verified:
        """Raises Broken at the first fault."""
        # Archives come first: they excuse missing requests, so they must be known to be whole.
        tables = sorted(
            (t for t in metadata.tables.values() if t.info.get("record")), key=lambda t: t is not archives
        )
        with self._database.read() as connection, closing(Ledger()) as ledger:
            ledger.read(connection, checkpoint, progress)
            for table in (*tables, example_chunks):
                check_unknown_columns(connection, table)
            records = sum(check_table(connection, table, ledger, progress) for table in tables)
            archived = check_archives(connection, ledger, folder, progress)
            calibrations = check_calibrations(self._database, connection, ledger, progress)
            unsealed = work_in(ledger.unsealed)
            were_checked = check_indexes(connection, unsealed, progress)
            if replay:
                replay_all(connection, self._calibrations, self._reader, progress)
        waiting = sum(map(len, unsealed.values()))
        return Verified(records, waiting, ledger.seals, calibrations, archived, not were_checked)
