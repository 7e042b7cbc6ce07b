"""Each request's part in a body of outcomes, which may join several requests."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from app.conformal.batch import Array, Bools
from app.feedback.outcomes.schemas import Recorded
from app.feedback.outcomes.uploads import OutcomeRows
from app.storage.record_keys import MAX_KEY


class Overlap(Exception):
    """Two requests label one prediction, so the second's reply depends on the first's being stored."""


class Portions:
    def __init__(self, matches: Array, outcome_rows: OutcomeRows, counts: Sequence[int]) -> None:
        """`matches` are as `match` gives them, and `counts` the requests' numbers of rows, if several."""
        self._keys, self._rows = matches[:, 0], outcome_rows
        self._spans = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))] or [slice(None)]
        self._owners: dict[tuple[int, int], int] = {}
        if counts:
            owners = np.repeat(np.arange(len(counts)), counts)[matches[:, 2]].tolist()
            for (key, position, _), owner in zip(matches.tolist(), owners, strict=True):
                if self._owners.setdefault((key, position), owner) != owner:
                    raise Overlap

    def subjects(self, known: Bools, labels_are_personal: bool) -> list[list[int]]:
        """Gives for each request the keys between which lie the records of the people that it may name."""
        keys: list[list[int]] = [[] for _ in self._spans]
        for (key, _), owner in self._owners.items():
            keys[owner].append(key)
        if len(keys) == 1 and len(self._keys):
            keys = [self._keys[[0, -1]].tolist()]

        def of(rows: slice, its_keys: list[int]) -> list[int]:
            if not labels_are_personal and all(name is None for name in self._rows.item_ids[rows]):
                return []
            # An id that was skipped may be anybody's.
            return its_keys if its_keys and known[rows].all() else [0, MAX_KEY]

        return list(map(of, self._spans, keys))

    def results(self, relabelled: Mapping[int, Sequence[int]], known: Bools, skips: bool) -> list[Recorded]:
        results: list[Recorded] = [{"recorded": 0} for _ in self._spans]
        for key, positions in relabelled.items():
            if len(results) == 1:
                results[0]["recorded"] += len(positions)
            else:
                for position in positions:
                    results[self._owners[key, position]]["recorded"] += 1
        for result, rows in zip(results, self._spans, strict=True):
            if skips:
                result["skipped"] = int((~known[rows]).sum())
            if self._rows.inferred:
                result["columns"] = self._rows.inferred
        return results
