"""Runs the demo: compares, calibrates, publishes, predicts and sends outcomes, then prints a summary."""

import httpx

from app.demo import drifting
from app.demo.client import Json, connect, send, service_url
from app.demo.models import DIABETES, DIGITS, TRIAGE, Model

# The console lists the newest first, so it opens on the last of these.
MODELS = DIABETES, TRIAGE, DIGITS


def run(url: str, key: str | None) -> None:
    """Runs the demo. Running it again adds no records, but finishes a run that was interrupted."""
    url = service_url(url)
    with connect(url, key) as client:
        summaries = [drifting.take_through(client)]
        summaries += [_summary(model, *_take_through(client, model)) for model in MODELS]
    print(f"Console: {url}/" + (" (sign in with the admin key)" if key else ""))
    print(f"API reference: {url}/docs", *reversed(summaries), sep="\n\n")


def _take_through(client: httpx.Client, model: Model) -> tuple[Json, Json]:
    """Returns the calibration and the report."""
    path, version = f"/v1/predictors/{model.name}", {"model_version": model.version}
    recipe = version | model.recipe | {"description": model.description}
    if model.rivals and not send(client, "GET", "/v1/comparisons", **version, limit=1)["items"]:
        scores, examples = [model.score, *model.rivals], model.rows("development", without="metadata")
        send(client, "POST", "/v1/comparisons", **recipe, scores=scores, examples=examples)
    examples = model.rows("calibration", without="metadata")
    calibration = send(client, "POST", "/v1/calibrations", **recipe, score=model.score, examples=examples)

    # Predicted twice, an item would count twice in the report and the drift test.
    items = model.rows("service", without="label")
    if not send(client, "GET", "/v1/predictions", predictor=model.name, item_id=items[0]["id"])["items"]:
        send(client, "PUT", path, calibration_id=calibration["id"], policy=model.policy)
        send(client, "POST", f"{path}/predict", **version, items=items)
    outcomes = [{"item_id": row["id"], "label": row["label"]} for row in model.rows("service")]
    send(client, "POST", f"{path}/outcomes", outcomes=outcomes, all_matches=True)
    return calibration, send(client, "GET", f"{path}/report", **version)


def _summary(model: Model, calibration: Json, report: Json) -> str:
    measure = "width" if calibration["task"] == "regression" else "size"
    actions = ", ".join(f"{action}: {count}" for action, count in report["actions"].items() if count)
    result = (
        f"Coverage     {report['coverage']['estimate']:.1%} of {report['labelled']} predictions "
        f"(the target is {report['target']:.0%} on average)"
    )
    if calibration["accepted"]:
        result = (
            f"Automated    {report['accepted_share']:.1%} of {report['predictions']} predictions, "
            f"of which {1 - report['coverage']['estimate']:.1%} were wrong"
        )
    return (
        f"{model.name}: {model.description}\n"
        f"  Calibration  {model.score} on {calibration['n']} examples, "
        f"threshold {calibration['threshold']:.4g}\n"
        f"  {result}\n"
        f"  Answers      mean {measure} {float(report['sizes']['mean']):.2f}; {actions}"
    )
