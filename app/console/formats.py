"""The template filters that format numbers, times and values."""

import json
import math
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

from app.calibrating.calibrations.schemas import PointView
from app.errors import quote
from app.inputs.spelling import text_of
from app.serving.predictions.schemas import Interval
from app.storage.packing import to_json

NOTHING = "–"


def number(value: Any, digits: int = 4) -> str:
    """Rounds a number for easy reading. Pages that auditors work from use `exact` instead."""
    if value is None or isinstance(value, str) or abs(value) == math.inf:
        return exact({math.inf: "Infinity", -math.inf: "-Infinity"}.get(value, value))
    if abs(value) < 1e15 and (value == int(value) or abs(value) >= 10**digits):
        return f"{round(value):,}".replace("-", "−")
    return f"{float(value):,.{digits}g}".replace("-", "−", value < 0)


def exact(value: Any) -> str:
    if value is None:
        return NOTHING
    return {"Infinity": "∞", "-Infinity": "−∞"}.get(value, text_of(value).removesuffix(".0"))


def digits_apart(*pairs: tuple[Any, Any], least: int = 5) -> int:
    """Gives the significant digits that it takes for no two different numbers of a pair to look alike."""
    unequal = [(float(a), float(b)) for a, b in pairs if a != b]
    return next((d for d in range(least, 17) if all(number(a, d) != number(b, d) for a, b in unequal)), 17)


def ends(interval: Interval, outcome: Any = None) -> str:
    """Shows enough digits to tell the width, and on which side of each end the outcome lies."""
    lower, upper = float(interval["lower"]), float(interval["upper"])
    pairs = [(lower, lower + (upper - lower) / 10), (lower, upper)] * math.isfinite(upper - lower)
    digits = digits_apart(*pairs, *((end, outcome) for end in (lower, upper) if outcome is not None))
    opening, closing = (interval.get("closed", True) and math.isfinite(end) for end in (lower, upper))
    return f"{'(['[opening]}{number(lower, digits)}, {number(upper, digits)}{')]'[closing]}"


def chance(value: Decimal) -> str:
    """Shows four digits of a chance, and more where those would make it look like 0 or 1."""
    if 0 < value < Decimal("0.0001"):
        return f"{value:.2e}"
    return f"{value:.{max(4, 1 - (1 - value).adjusted()) if 0 < value < 1 else 0}f}"


def percent(share: Any) -> str:
    """Shows a target such as 99.75% exactly, and other shares to two digits of their gap from 0 or 1."""
    if share is None:
        return NOTHING
    value = 100 * Decimal(str(share))
    if not isinstance(share, Decimal) and abs(value - round(value, 3)) > 1e-10:
        value = round(value, min(max(1, 1 - min(abs(value), abs(100 - value)).adjusted()), 12))
    return f"{round(value, 12).normalize():f}%"


def moment(stamp: str) -> str:
    return f"{stamp[:10]} {stamp[11:19]} UTC"


def label(value: Any) -> str:
    if value is None:
        return "(erased)"
    return ", ".join(map(label, value)) or "none" if isinstance(value, list) else text_of(value)


def cell(value: Any) -> str:
    """Shows the start of a file's cell."""
    text = value if isinstance(value, str) else "" if value is None else quote(value)
    return text if len(text) <= 40 else f"{text[:39]}…"


def words(name: str) -> str:
    return name.replace("_", " ")


def score(described: dict[str, Any]) -> str:
    parameters = [f"{name} {value}" for name, value in described.items() if name not in ("name", "version")]
    return str(described["name"]) + (f" ({', '.join(parameters)})" if parameters else "")


def bound_of(point: PointView) -> Decimal:
    """Gives the bound of a point of the trade-off in three digits. It is rounded up, and so stays a bound."""
    return Context(prec=3, rounding=ROUND_CEILING).create_decimal(repr(point["error_at_most"]))


def offer(point: PointView) -> str:
    return f"Accept {percent(point['share'])}, of which at most {percent(bound_of(point))} are wrong"


def pretty(value: Any) -> str:
    return json.dumps(json.loads(to_json(value)), indent=2, ensure_ascii=False)


FILTERS = {
    f.__name__: f for f in (number, exact, ends, percent, moment, label, cell, words, score, offer, pretty)
}
