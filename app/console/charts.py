"""Lays charts out in percent of their box, so that they stretch to any width while their text does not."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np

from app.calibrating.backtests.schemas import Backtest
from app.calibrating.calibrations.schemas import PointView
from app.conformal.batch import Floats
from app.conformal.diagnostics import Slice
from app.console import formats
from app.serving.adjustments.schemas import Moment

BINS = 40
MAX_MARKS = 12
MISSES_A_STRETCH = 4


class Tick(NamedTuple):
    at: float
    text: str


class Bar(NamedTuple):
    x: float
    width: float
    top: float
    title: str
    muted: bool = False


class Point(NamedTuple):
    x: float
    y: float
    top: float
    bottom: float
    title: str
    link: str = ""
    """The address that picks this point."""
    is_picked: bool = False


@dataclass
class Chart:
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    bars: list[Bar] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    rival: list[Point] = field(default_factory=list)
    """A second series, which is drawn muted."""
    marks: list[Tick] = field(default_factory=list)
    """The marks are vertical lines, such as thresholds. `level` is a horizontal one."""
    level: Tick | None = None


class Scale(NamedTuple):
    low: float
    high: float

    def __call__(self, value: Any) -> float:
        # Values are halved first, so that the widest range of floats does not overflow.
        share = (float(value) / 2 - self.low / 2) / ((self.high / 2 - self.low / 2) or 1)
        return round(100 * min(max(share, 0), 1), 2)

    def down(self, value: Any) -> float:
        return round(100 - self(value), 2)

    def round_values(self, most: int = 5, least_step: float = 1e-300) -> list[float]:
        rough = max(self.high / most - self.low / most, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(m * power for m in (1, 2, 5, 10) if m * power >= rough * 0.999)
        first = math.ceil(self.low / step - 1e-9)
        return [v for i in range(most + 1) if (v := (first + i) * step) - step * 1e-9 <= self.high]


def coverage_scale(slices: Sequence[Slice], target: float | None) -> Scale:
    """Returns a scale that ends at 100%, and starts at a round share below the target and all intervals."""
    return _from_below(target or 1, *(part["coverage"]["lower"] for part in slices if part["coverage"]))


def _counted(counts: Sequence[int], titles: Sequence[str], x_ticks: list[Tick], fill: float) -> Chart:
    y, slot = Scale(0, max(counts) * 1.08 or 1), 100 / len(counts)
    width = min(slot * fill, 14)
    bars = [
        Bar(round(slot * (i + 0.5) - width / 2, 2), round(width, 2), min(y.down(count), 99.3), title)
        for i, (count, title) in enumerate(zip(counts, titles, strict=True))
        if count
    ]
    return Chart(x_ticks, [Tick(y.down(v), _short(v)) for v in y.round_values(4, 1)], bars)


def _short(count: float) -> str:
    return next(
        (f"{count / unit:g}{name}" for unit, name in ((1e6, "M"), (1e3, "k")) if count >= unit), f"{count:g}"
    )


def sizes(slices: Sequence[Slice]) -> Chart | None:
    """Charts how often each set size or width occurs. A size that never occurs leaves a gap."""
    counts: dict[Any, int] = {part["name"]: part["count"] for part in slices}
    if not counts:
        return None
    if all(type(name) is int for name in counts):
        step = max(counts) // 120 + 1
        counts = {
            low: sum(counts.get(low + i, 0) for i in range(step)) for low in range(0, max(counts) + 1, step)
        }
    every = math.ceil(len(counts) / (8 if 0 in counts else 3))
    ticks = [
        Tick(100 * (i + 0.5) / len(counts), formats.exact(n)) for i, n in enumerate(counts) if i % every == 0
    ]
    titles = [f"{formats.exact(name)}: {count:,}" for name, count in counts.items()]
    return _counted(list(counts.values()), titles, ticks, 0.72)


def histogram(scores: Floats, thresholds: Sequence[float]) -> Chart | None:
    if not len(scores := scores[np.isfinite(scores)]):
        return None
    finite = [threshold for threshold in thresholds if math.isfinite(threshold)]
    # A few wild scores must not squeeze the others into one bar, so the last bar takes them in.
    low = float(scores.min())
    high = max([float(np.quantile(scores, 0.995, method="higher")), *finite])
    # Scores that are equal, or differ only by rounding, would give an axis of no length.
    room = max(abs(low), 1.0) / 2 if math.isclose(low, high, abs_tol=1e-300) else 0
    x = Scale(max(low - room, -sys.float_info.max), min(high + room, sys.float_info.max))
    places = (scores / 2 - x.low / 2) / (x.high / 2 - x.low / 2) * BINS
    counts = np.bincount(np.nan_to_num(places).clip(0, BINS - 1).astype(int), minlength=BINS).tolist()
    edges = [formats.number(x.low * (1 - i / BINS) + x.high * (i / BINS), 3) for i in range(BINS)]
    titles = [f"From {edge}: {count:,}" for edge, count in zip(edges, counts, strict=True)]
    chart = _counted(counts, titles, [Tick(x(v), formats.number(v)) for v in x.round_values()], 0.86)
    if len(thresholds) == len(finite) == 1:
        chart.marks = [Tick(x(finite[0]), f"threshold {formats.number(finite[0])}")]
        chart.bars = [bar._replace(muted=bar.x > chart.marks[0].at) for bar in chart.bars]
    elif len(finite) <= MAX_MARKS:
        chart.marks = [Tick(x(threshold), "") for threshold in finite]
    return chart


def over_time(slices: Sequence[Slice], period: int, target: float | None) -> Chart | None:
    labelled = [(datetime.fromisoformat(str(s["name"])), s, s["coverage"]) for s in slices if s["coverage"]]
    if not labelled:
        return None
    first, last = labelled[0][0].timestamp(), labelled[-1][0].timestamp()
    x, y = Scale(first - period / 2, last + period / 2), coverage_scale(slices, target)
    form = "%H:%M:%S" if period < 60 else "%H:%M" if last - first < 86_400 > period else "%d %b"
    points = [
        Point(
            x(start.timestamp()),
            y.down(found["estimate"]),
            y.down(found["upper"]),
            y.down(found["lower"]),
            f"{start:%Y-%m-%d %H:%M:%S}: {formats.percent(found['estimate'])} of {part['labelled']:,}",
        )
        for start, part, found in labelled
    ]
    ticks: list[Tick] = []
    for point, (start, _, _) in zip(points, labelled, strict=True):
        if not ticks or point.x - ticks[-1].at >= 24:
            ticks.append(Tick(point.x, start.strftime(form)))
    y_ticks = _share_ticks(y, y.down)
    level = None if target is None else _target(y, target)
    return Chart(ticks, y_ticks, points=points, level=level)


def thresholds(moments: Sequence[Moment], side: Literal["threshold", "lower_threshold"]) -> Chart | None:
    values = [(moment["adjustment"], float(moment[side])) for moment in moments if side in moment]
    if not (finite := [(number, value) for number, value in values if abs(value) < 1e300]):
        return None
    times = {moment["adjustment"]: formats.moment(moment["created_at"]) for moment in moments}
    numbers, heights = zip(*finite, strict=True)
    x, y = Scale(min(numbers) - 1, max(numbers) + 1), Scale(min(0, *heights), max(0, *heights) or 1)
    points = [
        Point(
            x(number),
            (at := y.down(value)),
            at,
            at,
            f"Adjustment {number:,}, {times[number]}: {formats.number(value)}",
        )
        for number, value in finite
    ]
    return Chart(
        _whole_ticks(x), [Tick(y.down(v), formats.number(v)) for v in y.round_values()], points=points
    )


def coverage_by_adjustment(moments: Sequence[Moment], alpha: float) -> Chart | None:
    """Charts the coverage of stretches of outcomes, each long enough to expect a few misses."""
    stretches, start = [], (0, 0)
    for moment in moments:
        outcomes, misses = moment["outcomes"] - start[0], moment["misses"] - start[1]
        if outcomes * alpha >= MISSES_A_STRETCH:
            stretches.append((moment["adjustment"], outcomes, min(1, max(0, 1 - misses / outcomes))))
            start = moment["outcomes"], moment["misses"]
    if len(stretches) < 2:
        return None
    x = Scale(moments[0]["adjustment"] - 1, moments[-1]["adjustment"] + 1)
    y = _from_below(1 - alpha, *(share for _, _, share in stretches))
    points = [
        Point(
            x(end),
            (at := y.down(share)),
            at,
            at,
            f"Up to adjustment {end:,}: {formats.percent(share)} of {count:,}",
        )
        for end, count, share in stretches
    ]
    return Chart(_whole_ticks(x), _share_ticks(y, y.down), points=points, level=_target(y, 1 - alpha))


def _from_below(*shares: float) -> Scale:
    """Gives a scale that ends at 100%, and starts at a round share below all of these."""
    return Scale(max(math.floor((min(shares) - 0.02) * 10) / 10, 0), 1)


def _target(y: Scale, target: float) -> Tick:
    return Tick(y.down(target), f"target {formats.percent(target)}")


def _whole_ticks(x: Scale) -> list[Tick]:
    return [Tick(x(v), formats.number(v)) for v in x.round_values() if v == int(v)]


def trade_off(found: Sequence[PointView], picked: int, page: str) -> Chart:
    """Charts the share that is accepted against the bound on its error."""
    x, y = Scale(0, 1), Scale(0, min(1, 1.1 * max(point["error_at_most"] or 0 for point in found)))
    points = []
    for place, point in enumerate(found):
        at, title = y.down(point["error_at_most"]), formats.offer(point)
        points.append(Point(x(point["share"]), at, at, at, title, f"{page}?point={place}", place == picked))
    return Chart(_share_ticks(x, x.__call__), _share_ticks(y, y.down), points=points)


def _share_ticks(scale: Scale, place: Callable[[float], float]) -> list[Tick]:
    return [Tick(place(value), formats.percent(value)) for value in scale.round_values()]


def backtest(found: Backtest, figure: str) -> Chart | None:
    """Charts one figure of each period, for the adaptive threshold and for the fixed one as its rival."""
    courses: list[Any] = [found["adaptive"]["over_time"], found["fixed"]["over_time"]]
    values = [value for course in courses for period in course if (value := float(period[figure])) < 1e300]
    if not values:
        return None
    first, last, target = courses[0][0], courses[0][-1], float(1 - found["alpha"])
    is_coverage, x = figure == "coverage", Scale(first["first_row"], last["first_row"] + last["rows"])
    y = _from_below(*values, target) if is_coverage else Scale(0, max(values) or 1)
    show: Callable[[Any], str] = formats.percent if is_coverage else formats.number

    def point(period: Any) -> Point:
        at, title = y.down(period[figure]), f"From row {period['first_row'] + 1:,}: {show(period[figure])}"
        return Point(x(period["first_row"] + period["rows"] / 2), at, at, at, title)

    adaptive, fixed = ([point(p) for p in course if float(p[figure]) < 1e300] for course in courses)
    return Chart(
        [Tick(x(v), _short(v)) for v in x.round_values(6, 1)],
        [Tick(y.down(v), show(v)) for v in y.round_values()],
        points=adaptive,
        rival=fixed,
        level=_target(y, target) if is_coverage else None,
    )
