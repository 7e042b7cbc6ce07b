"""A threshold that follows outcomes, and holds its share of misses on any sequence of them.

A window of the latest scores follows the data. A debt, the misses beyond those that alpha allows, corrects
what the window gets wrong. Once the debt reaches 4 slacks every answer covers, so only the answers that are
already out can add to it, and a floor limits credit to one slack. That gives `Track.allowed_misses`.

Stored adjustments are derived again with this code, so its arithmetic must not change.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from statistics import median

import msgspec

from app.conformal.batch import Floats

LEAST_SLACK = 30.0
LEAST_LAGS = 100
SLACKS_TO_INFINITY = 4
MISSES_A_WINDOW = 10
LONGEST_WINDOW = 10_000
# For a small alpha, the window may grow further, to hold this many expected misses.
MISSES_IN_THE_LONGEST = 600

Address = tuple[int, int]
"""Names an outcome, so that a correction can find it."""


class Track(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """The state of one stratum, alpha and side. The last five fields are totals since its start."""

    threshold: float = math.inf
    debt: float = 0.0
    slack: float = LEAST_SLACK
    outcomes: int = 0
    misses: int = 0
    corrections: int = 0
    most_slack: float = LEAST_SLACK
    most_lag: int = 0

    def allowed_misses(self, alpha: float) -> float:
        extra = (SLACKS_TO_INFINITY + 1) * self.most_slack + self.most_lag + self.corrections
        return alpha * self.outcomes + extra

    @property
    def is_overdrawn(self) -> bool:
        return self.debt >= SLACKS_TO_INFINITY * self.slack


Tracks = Mapping[float, Sequence[Track]]
"""For each alpha, a track for each side: the upper one first."""


class Correction(msgspec.Struct, frozen=True, gc=False, array_like=True):
    address: Address
    score: float | None
    """None if the outcome no longer belongs to this stratum. Its old score then stays in the window."""
    missed_before: int
    missed: int


class Evidence(msgspec.Struct, gc=False):
    """A stratum's part of one batch. The lists have an entry an outcome, in the order of the predictions."""

    alphas: tuple[float, ...]
    """Those that the predictions were answered for."""
    addresses: list[Address] = []
    scores: list[float] = []
    lags: list[int] = []
    missed: list[int] = []
    """A bit for each of `alphas` and, within that, each side; from the lowest bit on."""
    corrections: list[Correction] = []


class Window:
    """A stratum's latest outcomes, after the scores that it inherits from the calibration."""

    def __init__(self, inherited: Floats) -> None:
        self.inherited = inherited
        self.addresses: list[Address] = []
        self.scores: list[float] = []
        self.lags: list[int] = []

    def add(self, evidence: Evidence) -> None:
        if evidence.corrections:
            places: dict[Hashable, int] = {address: at for at, address in enumerate(self.addresses)}
            for correction in evidence.corrections:
                if correction.score is not None and correction.address in places:
                    self.scores[places[correction.address]] = correction.score
        self.addresses += evidence.addresses
        self.scores += evidence.scores
        self.lags += evidence.lags

    def reach_back(self, count: int) -> None:
        """A window that holds only the very latest outcomes fetches this many here, or all that there are."""

    def latest_lags(self, count: int) -> list[int]:
        self.reach_back(count)
        return self.lags[-count:]

    def latest_scores(self, count: int) -> list[float]:
        self.reach_back(count)
        own = self.scores[-count:]
        return own if len(own) == count else self.inherited[len(own) - count :].tolist() + own


def longest_window(alpha: float) -> int:
    return max(LONGEST_WINDOW, math.ceil(MISSES_IN_THE_LONGEST / alpha))


def adjust(tracks: Tracks, window: Window, evidence: Evidence, sides: int) -> Tracks:
    """Adds a batch to the window, and gives the stratum's tracks after it."""
    window.add(evidence)
    lag = median(window.latest_lags(max(LEAST_LAGS, len(evidence.lags))) or [0])
    missed, after = [mask for mask in evidence.missed if mask], dict(tracks)
    for level, alpha in enumerate(evidence.alphas):
        moved = []
        for side, track in enumerate(tracks.get(alpha) or [Track()] * sides):
            bit = level * sides + side
            changes = [(c.missed >> bit & 1) - (c.missed_before >> bit & 1) for c in evidence.corrections]
            misses = sum([mask >> bit & 1 for mask in missed])
            moved.append(_move(track, window, evidence, alpha / sides, side, lag, misses, changes))
        after[alpha] = moved
    return after


def _move(
    track: Track,
    window: Window,
    evidence: Evidence,
    alpha: float,
    side: int,
    lag: float,
    misses: int,
    changes: list[int],
) -> Track:
    debt, count = track.debt, len(evidence.scores)
    for change in changes:
        debt = max(debt + change, -track.slack)
    # The slack grows with the lag, and shrinks no faster than the debt, so late labels cause no swings.
    slack = max(LEAST_SLACK, 2 * alpha * lag, min(track.slack, debt))
    debt = max(debt + misses - alpha * count, -slack)
    threshold = math.inf
    if debt < SLACKS_TO_INFINITY * slack:
        level = min(alpha * math.exp(-debt / slack), (1 + alpha) / 2)
        width = min(max(math.ceil(MISSES_A_WINDOW / level), math.ceil(lag)), longest_window(alpha))
        if scores := sorted(window.latest_scores(width)):
            rank = min(len(scores), math.ceil((len(scores) + 1) * (1 - level)))
            threshold = 0.0 - scores[-rank] if side else scores[rank - 1]
    return Track(
        threshold,
        debt,
        slack,
        track.outcomes + count - sum([c.score is None for c in evidence.corrections]),
        track.misses + misses + sum(changes),
        track.corrections + len(changes),
        max(track.most_slack, slack),
        max([track.most_lag, *evidence.lags]),
    )
