"""The parts of a report that only extra alphas and adaptive thresholds have."""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller
from app.calibrating.calibrations.schemas import Notice
from app.conformal.diagnostics import coverage
from app.feedback.reports.schemas import AtAlphaCoverage
from app.serving.adjustments.schemas import Adaptation
from app.serving.indexes import facts, scans
from app.serving.predictors.predictor import Revision


def by_alpha(
    connection: sa.Connection, caller: Caller, revisions: Sequence[Revision], keys: range
) -> list[AtAlphaCoverage]:
    labelled = Counter[Decimal](dict.fromkeys((a for each in revisions for a in each.extra_alphas), 0))
    covered = Counter[Decimal]()
    for revision in (revision for revision in revisions if revision.extra_alphas):
        wanted = {"predictor": revision.predictor, "revision": revision.number}
        for some in scans.scan(connection, caller, wanted, keys):
            missed = facts.others_missed(some)[~np.isnan(some["covered"])]
            # The answers are nested, so the largest alpha is the first to miss.
            for place, alpha in enumerate(reversed(revision.extra_alphas)):
                labelled[alpha] += len(missed)
                covered[alpha] += int((missed <= place).sum())
    return [
        {"alpha": float(alpha), "labelled": count, "coverage": coverage(covered[alpha], count)}
        for alpha, count in sorted(labelled.items())
    ]


def loose_bound(found: Adaptation) -> Iterator[Notice]:
    if 0 < found["outcomes"] <= found["allowed_misses"]:
        yield {
            "code": "bound_says_nothing",
            "message": f"The adaptive bound allows {found['allowed_misses']:,.0f} misses among "
            f"{found['outcomes']:,} outcomes, so it promises nothing yet. Each stratum and side needs more "
            "outcomes than its allowance, which a very late label can make large.",
        }
