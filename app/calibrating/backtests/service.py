"""Running a backtest."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from app.calibrating.backtests.schemas import Backtest, Course, Figures, NewBacktest
from app.calibrating.calibrations.schemas import Notice
from app.calibrating.calibrations.service import finite_scores
from app.calibrating.calibrations.uploads import check_bounds, check_independence, read_examples
from app.conformal.adaptation import MISSES_A_WINDOW
from app.conformal.backtest import Play
from app.conformal.batch import Batch, draw
from app.conformal.diagnostics import number
from app.conformal.procedures import adaptive
from app.conformal.procedures.base import Answers, Procedure
from app.conformal.scores import Score
from app.errors import Limit, Refusal, invalid_field
from app.inputs import documents
from app.inputs.request_body import RequestBody
from app.settings import Settings

PERIODS = 60
USUAL_WINDOW = 500
MOST_STEPS = Limit(1_000_000, "adjustments to make (a larger `every` makes fewer)")


def run(sent: RequestBody, settings: Settings) -> Backtest:
    fields, sent_rows = sent.split("examples")
    new = documents.validate(NewBacktest, fields)
    recipe, first = new.recipe, new.calibrate_on
    if obstacle := adaptive.obstacle(recipe.procedure()):
        raise Refusal("invalid_value", f"A backtest tries adapt, which {obstacle}.")
    examples = read_examples(recipe, sent_rows, settings)
    layout, batch = examples.layout, examples.batch
    if first >= len(batch):
        raise invalid_field("calibrate_on", f"must leave some of the {len(batch):,} rows to predict")
    check_bounds(examples, slice(first))
    with examples.locate_errors():
        check_independence(batch[:first], layout.procedure)
        sample = finite_scores(layout.procedure, batch[:first])
    fixed = layout.procedure.fit(sample, layout.width)
    rows = replace(batch, ids=None, units=None)[first:]
    rows.draws = draw(fixed.draws, rows)
    strata = len(set(adaptive.strata_of(fixed, rows)))
    # An adjustment sorts its window, which a small alpha or a long delay makes long.
    window = min(max(MISSES_A_WINDOW / float(new.alpha), new.delay / strata), len(batch))
    MOST_STEPS.check(int(len(rows) // new.every * min(strata, new.every) * max(window / USUAL_WINDOW, 1)))
    return {
        "alpha": new.alpha,
        "predictions": len(rows),
        "fixed": _course(layout.score, first, ((block, fixed.answer(block)) for block in rows.blocks())),
        "adaptive": _course(layout.score, first, Play(fixed, sample, rows).answers(new.every, new.delay)),
        "warnings": [*examples.notices, *_warnings(fixed, first, rows)],
    }


def _warnings(fixed: Procedure, examples: int, rows: Batch) -> Iterator[Notice]:
    if examples < fixed.rule.min_n:
        message = f"A finite threshold needs {fixed.rule.min_n:,} examples, and calibrate_on is {examples:,}."
        yield {"code": "too_few_examples", "message": message}
    if outside := int((~fixed.can_hold(np.asarray(rows.labels))).sum()):
        message = f"{outside:,} of the predicted rows lie outside the bounds, and count as misses."
        yield {"code": "outside_bounds", "message": message}


def _course(score: Score, first_row: int, answered: Iterable[tuple[Batch, Answers]]) -> Course:
    parts = [
        (score.covered(answers.regions, np.asarray(block.labels)), answers.size, answers.unbounded)
        for block, answers in answered
    ]
    covered, sizes, unbounded = map(np.concatenate, zip(*parts, strict=True))

    def figures(rows: slice) -> Figures:
        found: Figures = {
            "coverage": float(covered[rows].mean()),
            "infinite_rate": float(unbounded[rows].mean()),
        }
        if score.task == "regression":
            return found | {"median_width": number(float(np.median(sizes[rows])))}
        return found | {"mean_size": float(sizes[rows].mean())}

    edges = np.linspace(0, len(covered), min(PERIODS, len(covered)) + 1).astype(int).tolist()
    return {
        **figures(slice(None)),
        "over_time": [
            {"first_row": first_row + a, "rows": b - a, **figures(slice(a, b))} for a, b in pairwise(edges)
        ],
    }
