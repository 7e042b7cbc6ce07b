"""The checks that compute every threshold again and, if asked, every answer."""

import numpy as np
import sqlalchemy as sa

from app.audit.verify.checks import Progress, checking, count, name_of, pages
from app.audit.verify.ledger import Ledger
from app.calibrating.calibrations import examples
from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.calibrations.service import Calibrations
from app.calibrating.tables import calibrations, example_chunks
from app.errors import Broken
from app.serving.predictions.answered import AnsweredItems
from app.serving.predictions.reader import Reader
from app.serving.tables import requests
from app.storage.engine import Database


def check_calibrations(
    database: Database, connection: sa.Connection, ledger: Ledger, progress: Progress
) -> int:
    total = count(connection, calibrations)
    for page in pages(connection, calibrations):
        for row in page:
            name = name_of(calibrations.name, row.key)
            sealed = next(ledger.expected(calibrations.name, range(row.key, row.key + 1)))
            chunk_format = sealed.format.replace(calibrations.name, example_chunks.name)
            with checking(f"the examples of {name},"):
                if examples.sha256_of_stored(connection, row.key, chunk_format) != row.examples_sha256:
                    raise Broken(f"the examples of {name}, were changed")
                calibration = Calibration.from_row(row)
                layout, stored = calibration.layout, examples.read(database, calibration, range(row.examples))
                sample = layout.score.sample(stored.examples)
                if not np.array_equal(sample.scores, stored.scores):
                    raise Broken(f"the scores of {name}, do not follow from its examples")
                if layout.procedure.fit_cutoffs(sample, layout.width) != calibration.procedure.cutoffs:
                    raise Broken(f"the threshold of {name}, does not follow from its scores")
            progress("Thresholds", 1, total)
    return total


def replay_all(connection: sa.Connection, service: Calibrations, reader: Reader, progress: Progress) -> None:
    """Computes every answer again from the stored thresholds, which `check_calibrations` has checked."""
    total = count(connection, requests)
    for page in pages(connection, requests):
        for stored in reader.unpack(page):
            recorded = stored.answered
            calibration = service.ready(recorded.calibration.id, with_p_values=False)
            again = AnsweredItems.compute(recorded.revision, calibration, recorded.items, with_p_values=False)
            differs = (again.verdicts != recorded.verdicts) | (again.regions != recorded.regions).any(axis=1)
            if differs.any():
                raise Broken(f"the prediction {stored[np.flatnonzero(differs)].ids()[0]} does not replay")
        progress("Replay", len(page), total)
