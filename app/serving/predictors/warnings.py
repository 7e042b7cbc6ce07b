"""The warnings about a revision that need no look at its traffic."""

from collections.abc import Iterator

from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.calibrations.schemas import Notice
from app.errors import quote
from app.serving.predictors.predictor import Predictor, Revision
from app.serving.predictors.schemas import PredictorChange


def warnings_of(revision: Revision, calibration: Calibration) -> Iterator[Notice]:
    """Warns of what is wrong with serving this calibration at all."""
    if not revision.adapt and calibration.procedure.is_unbounded(calibration.examples):
        yield {
            "code": "infinite_thresholds",
            "message": "Every threshold of this calibration is infinite, so each answer is oversized and "
            "rules nothing out. Its own warnings say why.",
        }
    if revision.adapt and calibration.examples < (needed := calibration.procedure.rule.min_n):
        yield {
            "code": "too_few_examples",
            "message": f"This alpha takes {needed:,} examples, and there are {calibration.examples:,}. The "
            "threshold turns finite with the first outcome, and covers too little until it has that many.",
        }
    if (accepted := calibration.procedure.accepted()) and not accepted["count"]:
        yield {
            "code": "target_unreachable",
            "message": "This calibration accepts nothing, so each answer is empty. Its warnings say why.",
        }


def not_adaptive(change: PredictorChange, before: Predictor | None, model: str) -> Iterator[Notice]:
    """Adapting changes the promise, so a new model does not inherit it. That must not go unnoticed."""
    if change.adapt is None and before and before.newest.adapt and model not in before.latest:
        yield {
            "code": "not_adaptive",
            "message": f"The model {quote(model)} has a fixed threshold, though the model before it adapts. "
            'Send "adapt": true for each new model.',
        }
