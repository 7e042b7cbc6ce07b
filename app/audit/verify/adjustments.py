"""Checking that every adjustment follows from the one before it. That needs none of the predictions."""

import sqlalchemy as sa

from app.audit.verify.checks import Progress, checking, count, name_of, pages
from app.errors import Broken
from app.serving.adjustments import steps
from app.serving.adjustments.derivation import Derivation
from app.serving.adjustments.steps import Owner, Step
from app.serving.tables import adjustments


def check_adjustments(connection: sa.Connection, derivation: Derivation, progress: Progress) -> None:
    total, newest = count(connection, adjustments), dict[tuple[Owner, int], Step]()
    for page in pages(connection, adjustments):
        for row in page:
            name, owner = (
                name_of(adjustments.name, row.key),
                Owner(row.project, row.predictor, row.calibration_id),
            )
            with checking(name):
                step, evidence = Step.of(row), steps.unpack_evidence(row.evidence)
                last = newest.get((owner, row.stratum_tag))
                tracks, tail = derivation.derive(connection, owner, step.stratum, last, evidence)
                counts = len(evidence.scores), len(evidence.scores) + (last.counted if last else 0)
                derived = tracks, counts, steps.tag_of(step.stratum)
                if derived != (step.tracks, (step.outcomes, step.counted), row.stratum_tag):
                    raise Broken(f"{name}, does not follow from the adjustment before it")
            derivation.remember(owner, last, step, tail)
            newest[owner, row.stratum_tag] = step
        progress("Adjustments", len(page), total)
