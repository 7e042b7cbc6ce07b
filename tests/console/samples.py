"""Records for pages to show."""

from tests.support.data import named, nine_pets, unique, with_column
from tests.support.replies import ok

SURE, UNSURE = [1, 0, 0], [0.4, 0.3, 0.3]
"""Under `nine_pets`, the first gets one class and the second none."""
UPLOAD = "/console/calibrations/new"
PETS_CSV = "label,p_cat,p_dog,p_fox\n" + "".join(
    ",".join(map(str, [example["label"], *example["probabilities"]])) + "\n"
    for example in nine_pets()["examples"]
)


def reviewed(api, body=None):
    """A predictor that sends every empty or oversized answer to review."""
    return api.deploy(body or nine_pets(), policy={"on_empty": "review", "on_oversized": "review"})


def paths_of(predictor, predictions=()):
    """The pages that are about this predictor alone."""
    return [
        f"/console/calibrations/{predictor.calibration['id']}",
        f"/console/predictors/{predictor.name}",
        f"/console/audit?predictor={predictor.name}",
        f"/console/reviews?predictor={predictor.name}",
        *(f"/console/predictions/{prediction['id']}?replay=true" for prediction in predictions),
    ]


def everywhere(api, words):
    """Puts `words` wherever a user may write text. Gives the paths, with the fields that each shows."""
    classes = [f"class{i}{words}" for i in range(3)]
    body = nine_pets(classes, model_version=f"model{words}{unique('')}", description=f"description{words}")
    body = with_column(body, "group", [f"group{words}"] * 9)
    predictor = reviewed(api, body | {"condition_on": "group"})
    item = {"group": f"group{words}", "metadata": {f"name{words}": f"value{words}", "list": [words]}}
    made = predictor.predict(
        *(item | {"id": f"item{words}", "probabilities": p} for p in (SURE, UNSURE, UNSURE, UNSURE))
    )
    predictor.label(made[:2], classes[:2])
    ok(api.try_review(made[1], classes[1], note=f"note{words}"), 201)
    comparison = api.compare(named(body) | {"model_version": f"model{words}{unique('')}"})
    calibration, report, search, queue, record = paths_of(predictor, made[1:2])
    return {
        "/": ["model"],
        "/console/calibrations": ["model"],
        calibration: ["model", "description", "class0", "group", "key"],
        report: ["model", "class0", "group", "key"],
        search: ["item", "class0"],
        queue: ["item", "class2", "group", "name", "value"],
        f"{queue}&status=resolved": ["item", "class1", "note", "key"],
        record: ["item", "model", "class1", "group", "name", "value", "note", "key"],
        "/console/comparisons": ["model"],
        f"/console/comparisons/{comparison['id']}": ["model", "class0", "group"],
        f"{calibration}/tradeoff": ["model"],
        f"/console/change?predictor=new&calibration_id={predictor.calibration['id']}": ["model"],
        f"{report}/retire": ["model"],
        f"{report}/recalibrate": ["model"],
        "/console/keys": ["key"],
        **{f"/console/{name}": [] for name in ("alarms", "webhooks", "erasures", "outcomes", "backtest")},
        "/console/comparisons/new": [],
        UPLOAD: [],
        "/console/planner": [],
        "/lab": [],
    }
