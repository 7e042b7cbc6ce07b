"""Filling in what a PUT leaves out, and refusing what does not fit its calibration."""

from decimal import Decimal

from app.calibrating.calibrations.calibration import Calibration
from app.conformal.policy import Policy
from app.conformal.procedures import adaptive
from app.errors import Fault, invalid, invalid_field
from app.serving.predictors.predictor import Predictor
from app.serving.predictors.schemas import PredictorChange


def policy(sent: Policy | None, before: Predictor | None, calibration: Calibration) -> Policy:
    score, note = calibration.recipe.score, ""
    if sent is None and before:
        sent = before.latest.get(calibration.recipe.model_version, before.newest).policy
        note = " (this is the predictor's last policy; send another)"
    policy = (sent or Policy()).spelt_out(score, len(calibration.class_names))
    if misfits := policy.misfits(calibration.procedure):
        raise invalid(Fault(("policy", field), why + note) for field, why in misfits.items())
    return policy


def adapt(change: PredictorChange, before: Predictor | None, calibration: Calibration) -> bool:
    wanted, note = change.adapt, ""
    if wanted is None and before and (last := before.latest.get(calibration.recipe.model_version)):
        wanted, note = last.adapt, " (it is this model's last setting; send false)"
    if wanted and (obstacle := adaptive.obstacle(calibration.procedure)):
        raise invalid_field("adapt", obstacle + note)
    return bool(wanted)


def extra_alphas(
    change: PredictorChange, before: Predictor | None, calibration: Calibration
) -> tuple[Decimal, ...]:
    wanted, note = tuple(sorted(set(change.extra_alphas or ()))), ""
    if change.extra_alphas is None and before:
        wanted = before.latest.get(calibration.recipe.model_version, before.newest).extra_alphas
        note = " (these are the predictor's last ones; send [])"
    if wanted and (obstacle := calibration.procedure.alphas_obstacle()):
        raise invalid_field("extra_alphas", obstacle + note)
    return wanted
