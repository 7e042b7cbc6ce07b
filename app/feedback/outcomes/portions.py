"""Each request's part in a body of outcomes, which may join several requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from app.conformal.batch import Array, Bools
from app.feedback.outcomes.changes import Positions
from app.feedback.outcomes.schemas import Recorded
from app.feedback.outcomes.uploads import OutcomeRows
from app.storage.record_keys import MAX_KEY


@dataclass
class Overlap(Exception):
    """Two requests label one prediction, so the second's reply depends on the first's being stored."""

    later: set[int]
    """The places of the requests that label what an earlier one does."""


class Portions:
    def __init__(self, matches: Array, outcome_rows: OutcomeRows, counts: Sequence[int]) -> None:
        """`matches` are as `match` gives them, and `counts` are the requests' numbers of rows."""
        self._keys, self._rows = matches[:, 0], outcome_rows
        self._spans = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
        self._owners = np.repeat(np.arange(len(counts)), counts)[matches[:, 2]]
        self._distinct = np.unique(self._keys)
        self._addresses = self._address(self._keys, matches[:, 1])
        if len(later := self._owners[1:][(np.diff(self._owners) > 0) & (np.diff(self._addresses) == 0)]):
            raise Overlap(set(later.tolist()))

    def _address(self, keys: Array, positions: Array) -> Array:
        """Gives each prediction one number, which sorts as its key and position do."""
        return np.asarray(self._distinct.searchsorted(keys) << 32 | positions)

    def subjects(self, known: Bools, labels_are_personal: bool) -> list[list[int]]:
        """Gives for each request the keys between which lie the records of the people that it may name."""
        firsts, lasts = np.full(len(self._spans), MAX_KEY), np.zeros(len(self._spans), np.int64)
        np.minimum.at(firsts, self._owners, self._keys)
        np.maximum.at(lasts, self._owners, self._keys)

        def of(rows: slice, first: int, last: int, skipped: int) -> list[int]:
            if not labels_are_personal and all(name is None for name in self._rows.item_ids[rows]):
                return []
            return [0, MAX_KEY] if skipped else [first, last]  # An id that was skipped may be anybody's.

        return list(map(of, self._spans, firsts.tolist(), lasts.tolist(), self._skipped(known)))

    def _skipped(self, known: Bools) -> list[int]:
        counts: list[int] = np.add.reduceat(~known, [rows.start for rows in self._spans], dtype=int).tolist()
        return counts

    def results(self, relabelled: Mapping[int, Positions], known: Bools, skips: bool) -> list[Recorded]:
        keys = np.repeat(np.array([*relabelled], np.int64), np.fromiter(map(len, relabelled.values()), int))
        changed = self._address(keys, np.frombuffer(b"".join(relabelled.values()), np.uintc))
        counts = np.bincount(self._owners[self._addresses.searchsorted(changed)], minlength=len(self._spans))
        results: list[Recorded] = [{"recorded": count} for count in counts.tolist()]
        for result, skipped in zip(results, self._skipped(known), strict=True):
            if skips:
                result["skipped"] = skipped
            if self._rows.inferred:
                result["columns"] = self._rows.inferred
        return results
