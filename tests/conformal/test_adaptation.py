"""The adaptive threshold's arithmetic, and its bound against sequences that are chosen to break it."""

import math
import random
from itertools import accumulate

import numpy as np
import pytest

from app.conformal.adaptation import Correction, Evidence, Window, adjust

# Each picks an outcome's score, having seen the threshold that answers it.
ADVERSARIES = {
    "always just above": lambda threshold, turn, rng: threshold + 1,
    "credit, then misses": lambda threshold, turn, rng: threshold + (1 if turn % 1500 > 900 else -1),
    "all tied": lambda threshold, turn, rng: 7.0,
    "ever wilder": lambda threshold, turn, rng: rng.gauss(0, 1.01 ** (turn % 2000)),
    "a coin": lambda threshold, turn, rng: threshold + rng.choice([-1, 1]),
}


def one_batch(scores, missed, lag, alpha=0.1, inherited=range(1, 201)):
    evidence = Evidence((alpha,), [(0, at) for at in range(len(scores))], scores, [lag] * len(scores), missed)
    (track,) = adjust({}, Window(np.array(inherited, float)), evidence, 1)[alpha]
    return track


def test_a_batch_by_hand():
    # No debt: the level is alpha, so the threshold is the 91st of the last 100 scores, 111 to 210.
    track = one_batch([201.0 + i for i in range(10)], [1] + [0] * 9, 10)
    assert (track.debt, track.slack, track.threshold) == (0, 30, 201)
    # A debt of 9 gives the level 0.1·exp(−0.3), so it is the 126th of the last 135 scores, 76 to 210.
    track = one_batch([201.0 + i for i in range(10)], [1] * 10, 10)
    assert (track.debt, track.threshold) == (9, 201)


def test_the_slack_follows_the_lag_and_limits_debt_and_credit():
    assert one_batch([1.0] * 134, [1] * 134, 134).threshold == math.inf
    assert one_batch([1.0] * 133, [1] * 133, 133).threshold < math.inf
    track = one_batch([1.0] * 5000, [0] * 5000, 5000)
    assert (track.slack, track.debt) == (1000, -500)
    assert one_batch([1.0] * 5000, [0] * 5000, 1).debt == -30


@pytest.mark.parametrize("alpha", [0.02, 0.3])
@pytest.mark.parametrize("labels", ["prompt", "late", "shuffled", "corrected"])
@pytest.mark.parametrize("adversary", ADVERSARIES)
def test_no_run_of_batches_misses_more_than_its_allowance(adversary, labels, alpha):
    rng, window, tracks = random.Random(0), Window(np.arange(100.0)), {}
    threshold, counted, waiting, told, batches = 90.0, 0, [], {}, []
    for turn in range(3000):
        score = ADVERSARIES[adversary](min(threshold, 1e6), turn, rng)
        waiting.append((turn, score, threshold, counted))
        if len(waiting) < (0 if labels == "prompt" else 300) or rng.random() > 0.2:
            continue
        if labels != "late":
            rng.shuffle(waiting)
        size = rng.randint(1, min(len(waiting), 40))
        arrived, waiting, evidence = sorted(waiting[:size]), waiting[size:], Evidence((alpha,))
        if labels == "corrected" and told:
            # A hit turns out to have been a miss, or the other way round.
            served, was, batch = told[at := rng.choice(list(told))]
            score = min(served, 1e6) + (-1 if was else 1)
            evidence.corrections.append(Correction((at, 0), score, was, int(score > served)))
            told[at] = served, int(score > served), batch
        counted += size
        for at, score, served, seen in arrived:
            told[at] = served, int(score > served), len(batches)
            evidence.addresses.append((at, 0))
            evidence.scores.append(score)
            evidence.lags.append(counted - seen)
            evidence.missed.append(int(score > served))
        tracks = adjust(tracks, window, evidence, 1)
        threshold = tracks[alpha][0].threshold
        batches.append((size, len(evidence.corrections), tracks[alpha][0]))

    sizes, corrections, states = zip(*batches, strict=True)
    misses = np.bincount([batch for _, _, batch in told.values()], [missed for _, missed, _ in told.values()])
    excess, later = (
        np.append(0, np.cumsum(misses - alpha * np.array(sizes))),
        [*accumulate(corrections[::-1])][::-1],
    )
    allowances = np.array([5 * state.most_slack + state.most_lag for state in states])
    for start in range(len(batches)):
        assert (excess[start + 1 :] - excess[start] <= allowances[start:] + later[start]).all()
    assert states[-1].misses == misses.sum() <= states[-1].allowed_misses(alpha)
