"""Rules: from calibration scores to thresholds. Nothing here knows how a score was computed."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from app.conformal.batch import Array, Bools, Floats
from app.conformal.rank import rank

# One float32 probability can arrive as 0.3 or as 0.30000001192092896. This covers the gap, twice over.
TIE_TOLERANCE = 2e-7


@dataclass(frozen=True)
class Rule:
    alpha: Fraction


@dataclass
class Sample:
    """Calibration scores, with what a rule needs to know about each."""

    scores: Floats
    inexact: Bools
    """Whether computing the score rounded it."""
    tolerance: float
    """How far apart two spellings of one score can be."""


@dataclass(frozen=True)
class Cutoff:
    """One threshold, and how to compare a candidate's score with it."""

    n: int
    k: int
    threshold: float = math.inf
    tied: int = 0
    tolerance: float = 0.0
    inexact: bool = False


class Limits(NamedTuple):
    """Cutoffs as arrays that broadcast against (items, candidates)."""

    threshold: Floats
    tolerance: Floats
    inexact: Array

    @classmethod
    def of(cls, cutoff: Cutoff) -> "Limits":
        return cls(*(np.full((1, 1), getattr(cutoff, name)) for name in cls._fields))


def tolerances(ordered: Floats, tolerance: float) -> Floats:
    """How far above each sorted score a candidate still counts as equal to it.

    A shared score has the whole tolerance. A score that itself lies within the tolerance of a shared one
    has what is left of it, so that a higher threshold never admits less.
    """
    shared = np.zeros(len(ordered), bool)
    shared[1:] = ordered[1:] == ordered[:-1]
    shared[:-1] |= shared[1:]
    reach = np.maximum.accumulate(np.where(shared, ordered + tolerance, -np.inf))
    return np.where(shared, tolerance, np.maximum(reach - ordered, 0.0))


def fit(rule: Rule, sample: Sample) -> Cutoff:
    n = len(sample.scores)
    k = rank(n, rule.alpha)
    if k > n:
        return Cutoff(n, k)
    ordered = np.sort(sample.scores)
    tied = sample.scores == ordered[k - 1]
    return Cutoff(
        n,
        k,
        threshold=float(ordered[k - 1]),
        tied=int(tied.sum()),
        tolerance=float(tolerances(ordered, sample.tolerance)[k - 1]),
        inexact=bool(sample.inexact[tied].any()),
    )
