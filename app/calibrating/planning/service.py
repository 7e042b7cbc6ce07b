"""The planner: what a number of examples gives, or how many are needed."""

from fractions import Fraction
from typing import Annotated

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from app.conformal import rank
from app.errors import invalid_field
from app.inputs.fields import LevelText, Share, ShareText


class PlanQuery(BaseModel):
    alpha: LevelText
    n: Annotated[int, Field(ge=1, le=10**9)] | None = None
    tolerance: ShareText | None = Field(None, description="With `confidence`, in place of `n`.")
    confidence: LevelText | None = Field(
        None, description="With `n`: plans a calibration that has this `confidence` option."
    )


class Plan(TypedDict):
    alpha: Share
    tolerance: Share | None
    confidence: Share | None
    n: int
    k: int
    min_n: int
    expected_coverage: float
    realised_coverage_90: Annotated[tuple[float, ...], Field(min_length=2, max_length=2)]
    """Not `tuple[float, float]`, whose `prefixItems` Schemathesis cannot check here."""


def plan(query: PlanQuery) -> Plan:
    alpha = Fraction(query.alpha)
    confidence = None if query.confidence is None else Fraction(query.confidence)
    if query.n is not None and query.tolerance is None:
        n = query.n
    elif query.n is None and query.tolerance is not None and confidence is not None:
        n, confidence = _needed(alpha, Fraction(query.tolerance), confidence), None
    else:
        missing = "confidence" if query.tolerance else "tolerance" if confidence else "n"
        field, fault = ("tolerance", "cannot go with n") if query.n else (missing, "is missing")
        raise invalid_field(
            field, f"{fault}; send n, or tolerance and confidence to find the n that is needed"
        )
    k = rank.rank(n, alpha, confidence)
    return {
        "alpha": query.alpha,
        "tolerance": query.tolerance,
        "confidence": query.confidence,
        "n": n,
        "k": k,
        "min_n": rank.min_n(alpha, confidence),
        "expected_coverage": k / (n + 1),
        "realised_coverage_90": rank.realised_coverage_90(n, k),
    }


def _needed(alpha: Fraction, tolerance: Fraction, confidence: Fraction) -> int:
    if min(alpha, 1 - alpha) < rank.MIN_ALPHA:
        least = float(rank.MIN_ALPHA)
        raise invalid_field(
            "alpha", f"must be between {least} and {1 - least} to search for n; send n instead"
        )
    n = rank.needed(alpha, tolerance, confidence)
    if n is None:
        raise invalid_field("tolerance", f"would need more than {rank.MAX_N:,} examples; allow more")
    return n
