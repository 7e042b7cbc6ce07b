"""Deriving a stratum's next step from its last one. Outcomes, replay and `verify` all come through here."""

import sqlalchemy as sa

from app.calibrating.calibrations.service import CACHED_SCORES, Calibrations
from app.conformal.adaptation import Evidence, Tracks
from app.conformal.procedures.adaptive import Adaptive, Inheritance, Stratum
from app.serving.adjustments.steps import Owner, Step, StoredWindow, Tail
from app.storage.cache import Cache, Shelf

CACHED_OUTCOMES = 500_000


class Derivation:
    def __init__(self, calibrations: Calibrations) -> None:
        self._calibrations = calibrations
        self._inheritance: Cache[str, Inheritance] = Cache(
            self._inherit, CACHED_SCORES, lambda i: 100 + len(i)
        )
        # A step never changes, so neither does the tail after it.
        self._tails: Shelf[tuple[Owner, Stratum, int], Tail] = Shelf(
            CACHED_OUTCOMES, lambda tail: 10 + len(tail[0])
        )

    def _inherit(self, calibration_id: str) -> Inheritance:
        calibration = self._calibrations.load(calibration_id)
        return Inheritance(calibration.procedure, self._calibrations.sample(calibration))

    def derive(
        self, connection: sa.Connection, owner: Owner, stratum: Stratum, last: Step | None, *batches: Evidence
    ) -> tuple[Tracks, Tail]:
        """Gives the tracks after some batches that follow the stored step `last`."""
        tail = self._tails.peek((owner, stratum, last.key)) if last else None
        inherited = self._inheritance(owner.calibration_id).of(stratum)
        window = StoredWindow(connection, owner, last, inherited, tail)
        procedure = self._calibrations.load(owner.calibration_id).procedure
        tracks = last.tracks if last else {}
        for evidence in batches:
            tracks = Adaptive(procedure).adjusted(tracks, window, evidence)
        return tracks, window.tail()

    def remember(self, owner: Owner, last: Step | None, step: Step, tail: Tail) -> None:
        """Saves the next derivation from reading the steps before it."""
        self._tails.drop((owner, step.stratum, last.key if last else 0))
        self._tails.put((owner, step.stratum, step.key), tail)
