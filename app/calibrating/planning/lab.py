"""The probability lab: errors among independent trials. It has nothing to do with conformal scores."""

from decimal import Decimal
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import gammaln, xlog1py, xlogy
from typing_extensions import TypedDict

MAX_TRIALS = 10_000


class LabQuery(BaseModel):
    p: Annotated[float, Field(ge=0, le=1, description="The chance that one trial is an error.")]
    n: Annotated[int, Field(ge=1, le=MAX_TRIALS, description="The number of trials.")]


class Errors(TypedDict):
    """How many errors to expect among independent trials."""

    p: float
    n: int
    expected_errors: float
    probability_of_no_error: float
    distribution: Annotated[list[float], Field(description="The chance of exactly 0, 1, ..., n errors.")]


def chance_of_none(query: LabQuery) -> Decimal:
    return (1 - Decimal(repr(query.p))) ** query.n


def errors(query: LabQuery) -> Errors:
    # The arithmetic is decimal, so that 30 × 0.1 is exactly 3.
    p, n, counts = Decimal(repr(query.p)), query.n, np.arange(query.n + 1)
    ways = gammaln(n + 1) - gammaln(counts + 1) - gammaln(n - counts + 1)
    return {
        "p": query.p,
        "n": n,
        "expected_errors": float(n * p),
        "probability_of_no_error": float(chance_of_none(query)),
        "distribution": np.exp(ways + xlogy(counts, query.p) + xlog1py(n - counts, -query.p)).tolist(),
    }
