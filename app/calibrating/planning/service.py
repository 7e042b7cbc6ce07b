from fractions import Fraction

from app.calibrating.planning.schemas import Plan, PlanQuery
from app.conformal import sample_size
from app.conformal.procedures.rule import Rule
from app.conformal.rank import realised_coverage_90
from app.errors import invalid_field


def plan(query: PlanQuery) -> Plan:
    alpha = Fraction(query.alpha)
    confidence = None if query.confidence is None else Fraction(query.confidence)
    if query.n is not None and query.tolerance is None:
        n, rule = query.n, Rule(alpha, confidence=confidence)
    elif query.n is None and query.tolerance is not None and confidence is not None:
        n, rule = _needed(alpha, Fraction(query.tolerance), confidence), Rule(alpha)
    else:
        missing = "confidence" if query.tolerance else "tolerance" if confidence else "n"
        field, fault = ("tolerance", "cannot go with n") if query.n else (missing, "is missing")
        raise invalid_field(
            field, f"{fault}; send n, or tolerance and confidence to find the n that is needed"
        )
    k = rule.rank(n)
    return {
        "alpha": query.alpha,
        "tolerance": query.tolerance,
        "confidence": query.confidence,
        "n": n,
        "k": k,
        "min_n": rule.min_n,
        "expected_coverage": k / (n + 1),
        "realised_coverage_90": realised_coverage_90(n, k),
    }


def _needed(alpha: Fraction, tolerance: Fraction, confidence: Fraction) -> int:
    if min(alpha, 1 - alpha) < sample_size.MIN_ALPHA:
        least = float(sample_size.MIN_ALPHA)
        raise invalid_field(
            "alpha", f"must be between {least} and {1 - least} to search for n; send n instead"
        )
    n = sample_size.needed(alpha, tolerance, confidence)
    if n is None:
        raise invalid_field("tolerance", f"would need more than {sample_size.MAX_N:,} examples; allow more")
    return n
