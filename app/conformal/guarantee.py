"""What a calibration promises: as numbers, and in words."""

from fractions import Fraction
from typing import Literal

from typing_extensions import TypedDict

from app.conformal.rank import min_n, realised_coverage_90
from app.conformal.thresholds import Cutoff, Rule


class Guarantee(TypedDict):
    target: Literal["outcome"]
    conditional_on: None
    confidence: None
    coverage_at_least: float
    coverage_at_most: float | None
    realised_coverage_90: tuple[float, float]
    min_n: int
    statement: str


def percent(share: Fraction) -> str:
    """Rounded down, so that the words never promise more than the numbers."""
    return f"{int(share * 10**8) / 10**6:.6f}".rstrip("0").rstrip(".") + "%"


def guarantee(rule: Rule, cutoff: Cutoff) -> Guarantee:
    return {
        "target": "outcome",
        "conditional_on": None,
        "confidence": None,
        "coverage_at_least": float(1 - rule.alpha),
        # No sample can show that future scores will not tie, and ties raise coverage.
        "coverage_at_most": None,
        "realised_coverage_90": realised_coverage_90(cutoff.n, cutoff.k),
        "min_n": min_n(rule.alpha),
        "statement": (
            "If the examples and new inputs are exchangeable, an answer holds the true outcome with "
            f"probability at least {percent(1 - rule.alpha)}, on average over calibration samples and new "
            "inputs. This promises nothing for one input, one class, or the answers that a policy accepts."
        ),
    }
