"""Plays labelled rows through an adaptive threshold in their order, as a live predictor would meet them."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from app.conformal.adaptation import Evidence, Tracks, Window, adjust
from app.conformal.batch import Array, Batch, Floats, blocks
from app.conformal.procedures.adaptive import LIMIT, Adaptive, Course, Inheritance, Stratum, strata_of
from app.conformal.procedures.base import Answers, Procedure
from app.conformal.thresholds import Sample

# Rounding moves the end of an interval by far less than this share of the numbers that made it.
_NUDGE = 1e-12


class _Setting(NamedTuple):
    """A stratum's thresholds between two batches."""

    place: int
    counted: int
    reach: list[float]


class Play:
    """Rows are answered `every` at a time, and a label is known once `delay` more rows have been answered."""

    def __init__(self, fixed: Procedure, sample: Sample, rows: Batch) -> None:
        self._procedure, self._rows, self._sides = Adaptive(fixed), rows, fixed.score.sides
        start, self._inheritance = Course.start([fixed], sample), Inheritance(fixed, sample)
        self._alphas, self._strata = start.alphas, strata_of(fixed, rows)
        self._limits: list[Any] = start.limits[:, 0].tolist()
        reach = (start.limits["threshold"] + start.limits["tolerance"])[:, 0].tolist()
        places = {stratum: start.places.get(stratum, -1) for stratum in (*start.places, *self._strata)}
        self._now = {s: _Setting(at % len(reach), 0, reach[at]) for s, at in places.items()}
        self._states: dict[Stratum, tuple[Tracks, Window]] = {}
        self._served: list[_Setting] = []
        scores, self._is_held, self._low, high = _scores(fixed, rows)
        self._scores, self._high = scores.tolist(), high.tolist()

    def answers(self, every: int, delay: int) -> Iterator[tuple[Batch, Answers]]:
        """Yields blocks of the rows, with what they were answered."""
        now, known, is_by_class, snapshots = self._now, 0, self._procedure.stratum_column == "label", []
        for start in range(0, len(self._rows), every):
            if start - delay > known:
                self._learn(range(known, known := start - delay))
            self._served += map(now.__getitem__, self._strata[start : start + every])
            if is_by_class:
                snapshots.append(np.array([setting.place for setting in now.values()], np.int32))
        limits, by_batch = np.array(self._limits, LIMIT), np.array(snapshots)
        places = np.array([setting.place for setting in self._served])[:, None]
        for rows in blocks(*self._rows.outputs.shape):
            (block,) = self._rows[rows].blocks()
            chosen = by_batch[np.arange(rows.start, rows.stop) // every] if is_by_class else places[rows]
            yield block, self._procedure.answer_under(block, limits[chosen])

    def _learn(self, arrived: range) -> None:
        by_stratum, strata, is_held = defaultdict(list), self._strata, self._is_held
        for row in arrived:
            if is_held[row]:
                by_stratum[strata[row]].append(row)
        for stratum, rows in by_stratum.items():
            tracks, window = self._states.get(stratum) or ({}, Window(self._inheritance.of(stratum)))
            counted, served = self._now[stratum].counted + len(rows), self._served
            scores, lags = [self._scores[r] for r in rows], [counted - served[r].counted for r in rows]
            tracks = adjust(
                tracks, window, Evidence(self._alphas, [], scores, lags, self._missed(rows)), self._sides
            )
            reach = [track.threshold for track in tracks[self._alphas[0]]]
            self._states[stratum] = tracks, window
            self._now[stratum] = _Setting(len(self._limits), counted, reach)
            self._limits.append([(threshold, 0.0, False) for threshold in reach])

    def _missed(self, rows: list[int]) -> list[int]:
        """Gives the rows' bits, less some that are 0. A row within rounding of an end is really answered."""
        found, served = defaultdict[int, int](int), self._served
        for side, high in enumerate(self._high):
            for row in [row for row in rows if high[row] > served[row].reach[side]]:
                if self._low[side, row] > served[row].reach[side] or self._is_missed(row, side):
                    found[row] |= 1 << side
        return [*found.values()]

    def _is_missed(self, row: int, side: int) -> bool:
        (block,) = self._rows[row : row + 1].blocks()
        limits = np.array([[self._limits[self._served[row].place]]], LIMIT)
        regions = self._procedure.answer_under(block, limits).regions
        assert block.labels is not None
        return bool(self._procedure.score.missed_sides(regions, block.labels)[0, side])


@np.errstate(all="ignore")
def _scores(procedure: Procedure, rows: Batch) -> tuple[Floats, list[bool], Array, Array]:
    """Gives the scores, and which rows an answer can hold at all.

    Then come two arrays of (sides, rows). A side whose threshold is below the first surely misses the row,
    and one whose threshold is at least the second surely does not.
    """
    score, labels, most = procedure.score, rows.labels, sys.float_info.max
    assert labels is not None

    def of(values: Array) -> tuple[Array, Array]:
        found = map(score.of_labels, replace(rows, labels=values, ids=None, units=None).blocks())
        scores, rounded = map(np.concatenate, zip(*found, strict=True))
        return np.array([scores, -scores][: score.sides]), rounded

    exact, rounded = of(labels)
    low = high = exact
    if score.task == "regression":
        nudge = _NUDGE * (np.abs(labels) + np.abs(rows.outputs).sum(axis=1, dtype=np.float64))
        below, above = of(labels - nudge)[0], of(labels + nudge)[0]
        low = np.minimum(exact, np.minimum(below, above))
        high = np.where(rounded, np.maximum(below, above), exact)
    return exact[0].clip(-most, most), procedure.can_hold(labels).tolist(), low, high
