"""The OpenAPI document's examples. A test sends them in this order, and compares the replies."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from app.inputs.request_body import MULTIPART
from app.web import example_replies as replies


class Example(NamedTuple):
    name: str
    method: str
    path: str
    body: Any = None
    """In a form, `file` is the text of a CSV file."""
    status: int = 200
    reply: dict[str, Any] | None = None
    parameters: Mapping[str, str] = {}
    """Those that the path does not name go in the query."""
    media_type: str = "application/json"


def _tickets(batch: str, *bug_chances: float) -> list[dict[str, Any]]:
    return [
        {"id": f"{batch}-{row}", "probabilities": [p, 1 - p], "label": "bug"}
        for row, p in enumerate(bug_chances, 1)
    ]


_MODEL = {"model_version": "router-1"}
_RECIPE = _MODEL | {"alpha": 0.2, "classes": ["bug", "billing"]}
_ROUTER = {"name": "router"}
_PREDICTOR = "/v1/predictors/{name}"
_CALIBRATION_ID, _FLAGGED_ID = replies.CALIBRATION["id"], replies.RECORD["id"]
_TABLE = (
    "id,label,p_bug,p_billing\n"
    "{0}-1,bug,0.9,0.1\n{0}-2,bug,0.4,0.6\n{0}-3,billing,0.2,0.8\n{0}-4,billing,0.3,0.7\n"
)

EXAMPLES = (
    Example(
        "Customers",
        "POST",
        "/v1/splits",
        {
            "units": ["c-1", "c-2", "c-1", "c-3"],
            "fractions": {"development": 0.5, "calibration": 0.5},
            "seed": 1,
        },
        reply=replies.SPLITS,
    ),
    Example(
        "Two scores",
        "POST",
        "/v1/comparisons",
        _RECIPE
        | {
            "scores": ["lac", {"name": "aps", "own_mass": "full"}],
            "examples": _tickets("january", 1, 0.9375, 0.875, 0.75, 0.625, 0.5, 0.375, 0.25),
        },
        201,
    ),
    Example(
        "From a file",
        "POST",
        "/v1/comparisons",
        _RECIPE | {"scores": ["lac", "aps"], "file": _TABLE.format("february")},
        201,
        media_type=MULTIPART,
    ),
    Example(
        "Classes",
        "POST",
        "/v1/calibrations",
        _RECIPE | {"score": "lac", "examples": _tickets("march", 0.9375, 0.875, 0.75, 0.375)},
        201,
        replies.CALIBRATION,
    ),
    Example(
        "Numbers",
        "POST",
        "/v1/calibrations",
        {
            "model_version": "eta-1",
            "score": "absolute_residual",
            "alpha": 0.2,
            "examples": [{"prediction": 30, "label": minutes} for minutes in (31, 28, 33, 24)],
        },
        201,
    ),
    Example("From a stored one", "POST", "/v1/calibrations", {"from": _CALIBRATION_ID, "alpha": 0.4}, 201),
    Example(
        "From a file",
        "POST",
        "/v1/calibrations",
        _RECIPE | {"score": "lac", "file": _TABLE.format("april")},
        201,
        media_type=MULTIPART,
    ),
    Example(
        "With a policy",
        "PUT",
        _PREDICTOR,
        {"calibration_id": _CALIBRATION_ID, "policy": {"max_size": 1, "on_oversized": "review"}},
        201,
        replies.PREDICTOR,
        _ROUTER,
    ),
    Example(
        "Two tickets",
        "POST",
        f"{_PREDICTOR}/predict",
        _MODEL
        | {
            "items": [
                {"id": "ticket-1", "probabilities": [0.9, 0.1]},
                {"id": "ticket-2", "probabilities": [0.5, 0.5], "metadata": {"subject": "Charged twice"}},
            ]
        },
        reply=replies.PREDICTIONS,
        parameters=_ROUTER,
    ),
    Example(
        "From a file",
        "POST",
        f"{_PREDICTOR}/predict",
        _MODEL | {"file": "id,p_bug,p_billing\nticket-3,0.2,0.8\n"},
        parameters=_ROUTER,
        media_type=MULTIPART,
    ),
    Example(
        "With model_version in the query",
        "POST",
        f"{_PREDICTOR}/predict",
        "id,p_bug,p_billing\nticket-4,0.7,0.3\n",
        parameters=_ROUTER | _MODEL,
        media_type="text/csv",
    ),
    Example(
        "By your own ids",
        "POST",
        f"{_PREDICTOR}/outcomes",
        {"outcomes": [{"item_id": "ticket-1", "label": "bug"}, {"item_id": "ticket-2", "label": "billing"}]},
        reply=replies.OUTCOMES,
        parameters=_ROUTER,
    ),
    Example(
        "From a file",
        "POST",
        f"{_PREDICTOR}/outcomes",
        {"file": "item_id,label\nticket-3,billing\n"},
        parameters=_ROUTER,
        media_type=MULTIPART,
    ),
    Example(
        "A bare file",
        "POST",
        f"{_PREDICTOR}/outcomes",
        "item_id,label\nticket-4,bug\n",
        parameters=_ROUTER,
        media_type="text/csv",
    ),
    Example("Labelled", "GET", "/v1/predictions/{id}", reply=replies.RECORD, parameters={"id": _FLAGGED_ID}),
    Example(
        "With a note",
        "POST",
        "/v1/reviews/{prediction_id}",
        {"label": "billing", "note": "A double charge"},
        201,
        replies.REVIEW,
        {"prediction_id": _FLAGGED_ID},
    ),
    Example(
        "Since a change",
        "POST",
        f"{_PREDICTOR}/recalibrate",
        {"since": "2020-01-01T00:00:00Z"},
        201,
        parameters=_ROUTER,
    ),
    Example(
        "For a caller", "POST", "/v1/keys", {"name": "helpdesk", "scopes": ["predict"]}, 201, replies.KEY
    ),
)
