"""The template filters that format numbers, times and values."""

import json
import math
from typing import Any

from app.inputs.spelling import text_of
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


def percent(share: Any) -> str:
    if share is None:
        return NOTHING
    # Digits are added until a share just below 1 no longer shows as 100%.
    digits = next((d for d in range(1, 6) if share == 1 or round(100 * float(share), d) < 100), 6)
    return f"{100 * float(share):.{digits}f}".removesuffix(".0") + "%"


def moment(stamp: str) -> str:
    return f"{stamp[:10]} {stamp[11:19]} UTC"


def label(value: Any) -> str:
    if value is None:
        return "(erased)"
    return ", ".join(map(label, value)) or "none" if isinstance(value, list) else text_of(value)


def words(name: str) -> str:
    return name.replace("_", " ")


def score(described: dict[str, Any]) -> str:
    parameters = [f"{name} {value}" for name, value in described.items() if name not in ("name", "version")]
    return str(described["name"]) + (f" ({', '.join(parameters)})" if parameters else "")


def pretty(value: Any) -> str:
    return json.dumps(json.loads(to_json(value)), indent=2, ensure_ascii=False)


FILTERS = {f.__name__: f for f in (number, exact, percent, moment, label, words, score, pretty)}
