"""Every score against `lac`, on one Coverset server."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import fmean, median
from typing import get_args

from app.conformal.scores import AnyScore, Score
from benchmarks import contenders
from benchmarks.contenders import Contender
from benchmarks.load import BenchmarkError, stop_on_error
from benchmarks.report import line, rate_text
from benchmarks.shapes import SHAPES, Shape

SCORES: dict[str, type[Score]] = {
    score.model_fields["name"].default: score for score in get_args(get_args(AnyScore)[0])
}
PARAMETERS = {"precomputed": {"name": "precomputed", "definition": "1 - p"}}

SMALLEST, LARGEST = SHAPES["10x1"], Shape(classes=1000, items=1000, connections=2)
COLUMNS = (SMALLEST, SHAPES["10x1000"], SHAPES["1000x1"], LARGEST)
# A second holds too few of the largest requests to count.
LARGEST_STRETCH = 3
LEGEND = (
    "Classes × items a request: requests/s (ratio to `lac`). In the first column `lac` runs before and after "
    f"each score; runs in the last are {LARGEST_STRETCH} times as long.\n"
    f"Regression scores have no classes, and are set against `lac` at {SMALLEST.classes}."
)


def table(seconds: int, rounds: int) -> Iterator[str]:
    """Markdown lines, each as soon as it is measured."""
    yield line(["score", *(f"{column.classes:,} × {column.items:,}" for column in COLUMNS)])
    yield "|---|" + "--:|" * len(COLUMNS)
    with contenders.service(SMALLEST) as server:
        with stop_on_error("lac"):
            lac = contenders.published(server, SMALLEST)
            lac.run(1)  # Warms the server up.
        baselines: list[float] = []
        for name in sorted(SCORES, key=lambda name: name != "lac"):
            cells = [f"`{name}`"]
            for place, column in enumerate(COLUMNS):
                if SCORES[name].task == "regression" and column.classes != SMALLEST.classes:
                    cells.append("")
                    continue
                with stop_on_error(f"{name}, {column.classes}x{column.items}"):
                    contender = contenders.published(server, scored(name, column))
                    if column is SMALLEST and name != "lac":
                        rate, baseline = _in_turns(contender, lac, seconds, rounds)
                    else:
                        length = seconds * (LARGEST_STRETCH if column is LARGEST else 1)
                        rate = median(checked_rate(contender, length) for _ in range(rounds))
                        if name == "lac":
                            baselines.append(rate)
                        baseline = baselines[place]
                cells.append(f"{rate_text(rate)} ({rate / baseline:.2f})")
            yield line(cells)


def scored(name: str, column: Shape) -> Shape:
    return replace(
        column,
        task="regression" if SCORES[name].task == "regression" else "classification",
        score=PARAMETERS.get(name, name),
        reads=SCORES[name].reads,
        named=name == "candidates",
        predictor=f"{name}-{column.classes}",
    )


def _in_turns(contender: Contender, lac: Contender, seconds: int, rounds: int) -> tuple[float, float]:
    """The two rates. `lac` runs on both sides of each run, so that a steady drift cancels."""
    own, around = [], [checked_rate(lac, seconds)]
    for _ in range(rounds):
        own.append(checked_rate(contender, seconds))
        around.append(checked_rate(lac, seconds))
    return median(own), median(map(fmean, pairwise(around)))


def checked_rate(contender: Contender, seconds: int) -> float:
    run = contender.run(seconds)
    contender.check()
    if not run.answered:
        raise BenchmarkError(f"No request was answered in {seconds} s. Raise --seconds.")
    return run.rate
