"""`coverset verify` runs every check. It only reads, from one snapshot, so the service may go on writing."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sqlalchemy as sa

from app.audit.verify.adjustments import check_adjustments
from app.audit.verify.checks import Progress, checking, count, name_of, pages
from app.audit.verify.indexes import check_indexes
from app.audit.verify.ledger import Ledger
from app.audit.verify.records import check_table, check_unknown_columns
from app.audit.verify.removals import check_archives, check_expiries
from app.calibrating.calibrations import examples
from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.calibrations.service import Calibrations
from app.calibrating.tables import calibrations, example_chunks
from app.errors import Broken
from app.serving.adjustments.courses import Courses
from app.serving.adjustments.derivation import Derivation
from app.serving.predictions.answered import AnsweredItems
from app.serving.predictions.reader import Reader
from app.serving.predictions.stored import Stored
from app.serving.tables import archives, expiries, requests
from app.storage.backlog import work_in
from app.storage.chain import Checkpoint
from app.storage.engine import Database
from app.storage.formats import covered_values
from app.storage.tables import erasures, metadata, redactions


@dataclass(frozen=True)
class Verified:
    records: int
    unsealed: int
    seals: int
    calibrations: int
    archived_predictions: int
    expired_predictions: int
    erasures: int
    unfinished_erasures: int
    """These have changed records, and have no receipt."""
    is_reindexing: bool


def _count_erasures(connection: sa.Connection) -> tuple[int, int]:
    has_receipt = sa.exists().where(erasures.c.key == redactions.c.erasure)
    unfinished = connection.scalar(
        sa.select(sa.func.count(redactions.c.erasure.distinct())).where(~has_receipt)
    )
    return count(connection, erasures), unfinished or 0


class Verifier:
    def __init__(self, database: Database, calibrations: Calibrations, reader: Reader) -> None:
        self._database, self._calibrations, self._reader = database, calibrations, reader

    def verify(
        self, checkpoint: Checkpoint | None, replay: bool, folder: Path | None, progress: Progress
    ) -> Verified:
        """Raises Broken at the first fault."""
        # Some records excuse missing or changed ones. They come first, since they must be known to be whole.
        tables = [table for table in metadata.sorted_tables if table.info.get("record")]
        tables.sort(key=lambda table: table not in (archives, expiries, redactions))
        with self._database.read() as connection, closing(Ledger()) as ledger:
            ledger.read(connection, checkpoint, progress)
            for table in (*tables, example_chunks):
                check_unknown_columns(connection, table)
            records = sum(check_table(connection, table, ledger, progress) for table in tables)
            archived = check_archives(connection, ledger, folder, progress)
            expired, erased = check_expiries(connection), _count_erasures(connection)
            refitted = self._check_calibrations(connection, ledger, progress)
            check_adjustments(connection, Derivation(self._calibrations), progress)
            unsealed = work_in(ledger.unsealed)
            were_checked = check_indexes(connection, unsealed, progress)
            if replay:
                self._replay(connection, progress)
        waiting = sum(map(len, unsealed.values()))
        return Verified(
            records, waiting, ledger.seals, refitted, archived, expired, *erased, not were_checked
        )

    def _check_calibrations(self, connection: sa.Connection, ledger: Ledger, progress: Progress) -> int:
        """Computes all scores and thresholds again, and returns the number of calibrations."""
        total = count(connection, calibrations)
        for page in pages(connection, calibrations):
            for row in page:
                name = name_of(calibrations.name, row.key)
                sealed = next(ledger.expected(connection, calibrations.name, range(row.key, row.key + 1)))
                chunk_format = sealed.format.replace(calibrations.name, example_chunks.name)
                with checking(f"the examples of {name},"):
                    hashes = examples.Hashes(chunk_format)
                    for chunk in examples.stored_chunks(connection, row.key):
                        covered_values(chunk_format, chunk)  # This checks the columns that the format lacks.
                        hashes.add(chunk)
                    if any(row._mapping[column] != value for column, value in hashes.columns().items()):
                        raise Broken(f"the examples of {name}, were changed")
                    calibration = Calibration.from_row(row)
                    layout = calibration.layout
                    stored = examples.read(self._database, calibration, range(row.examples))
                    sample = layout.procedure.sample(stored.examples)
                    if not np.array_equal(sample.scores, stored.scores):
                        raise Broken(f"the scores of {name}, do not follow from its examples")
                    if layout.procedure.fit_cutoffs(sample, layout.width) != calibration.procedure.cutoffs:
                        raise Broken(f"the threshold of {name}, does not follow from its scores")
                progress("Thresholds", 1, total)
        return total

    def _replay(self, connection: sa.Connection, progress: Progress) -> None:
        """Computes every answer again from the stored thresholds, which have been checked by now."""
        total, courses = count(connection, requests), Courses(self._database, self._calibrations)
        for page in pages(connection, requests):
            for number, stored in (
                part for each in self._reader.unpack(page) for part in _by_adjustment(each)
            ):
                recorded = stored.answered
                ready = self._calibrations.ready(recorded.calibration.id, with_p_values=False)
                calibration = courses.serving(recorded.revision, ready, number)
                again = AnsweredItems.compute(
                    recorded.revision, calibration, recorded.items, with_p_values=False
                )
                differs = np.zeros(len(stored), bool)
                for name in ("verdicts", "regions", "spot_checks", "others", "adjustments"):
                    if (found := getattr(recorded, name)) is not None:
                        differs |= (getattr(again, name) != found).reshape(len(stored), -1).any(axis=1)
                if differs.any():
                    raise Broken(f"the prediction {stored[np.flatnonzero(differs)].ids()[0]} does not replay")
            progress("Replay", len(page), total)


def _by_adjustment(stored: Stored) -> Iterator[tuple[int, Stored]]:
    if (numbers := stored.answered.adjustments) is None:
        yield 0, stored
        return
    order = np.argsort(numbers, kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    for number, rows in zip(distinct.tolist(), np.split(order, starts[1:]), strict=True):
        yield number, stored[rows]
