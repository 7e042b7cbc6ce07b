"""Seeded model outputs for a shape, and the requests that carry them."""

import io
import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from benchmarks.shapes import PEER_SCORES, Shape

Floats = NDArray[np.float64]

ALPHA = 0.1
EXAMPLES = 1000
DISTINCT_REQUESTS = 16
# Fewer distinct requests are made where they would hold more numbers than this.
MAX_NUMBERS = 1_600_000
MODEL_VERSION = "bench-1"
PREDICT_PATH = "/v1/predictors/{0.predictor}/predict"

# Stands where each request gets 32 new random hex digits, as in a UUID. Same length, so Content-Length holds.
FRESH = "@" * 32


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict[str, str]
    body: bytes

    def filled(self) -> "Request":
        """This request with every FRESH replaced, as load.lua does it."""
        first, *rest = self.body.split(FRESH.encode())
        digits, size = secrets.token_hex(len(FRESH) // 2 * len(rest)).encode(), len(FRESH)
        return replace(
            self,
            headers={name: value.replace(FRESH, uuid4().hex) for name, value in self.headers.items()},
            body=first + b"".join(digits[n * size : (n + 1) * size] + part for n, part in enumerate(rest)),
        )


def class_names(shape: Shape) -> list[str]:
    return [f"class-{index}" for index in range(shape.classes)]


def draw(shape: Shape, count: int, seed: int) -> tuple[Floats, NDArray[Any]]:
    """A fair model's outputs and the truth: a class's position, or a number."""
    rng = np.random.default_rng(seed)
    if shape.task == "regression":
        outputs = rng.normal(100, 20, count)
        truth = outputs + rng.normal(0, 5, count)
    else:
        # Sharp enough for sets of a few classes, as a useful model gives.
        outputs = softmax(rng.normal(0, 1 + np.log(shape.classes), (count, shape.classes)), axis=1)
        truth = np.array([rng.choice(shape.classes, p=row) for row in outputs])
    # Models put out float32. It also makes every encoding carry the same numbers.
    return outputs.astype(np.float32).astype(np.float64), truth


def held_out(shape: Shape) -> tuple[Floats, NDArray[Any]]:
    """The examples that every server calibrates on."""
    return draw(shape, EXAMPLES, seed=0)


def batches(shape: Shape) -> list[Floats]:
    """The outputs to predict, one array a request."""
    count = max(1, min(DISTINCT_REQUESTS, MAX_NUMBERS // (shape.items * shape.classes)))
    return [draw(shape, shape.items, seed)[0] for seed in range(1, count + 1)]


def calibration(shape: Shape) -> dict[str, object]:
    """The body of POST /v1/calibrations."""
    outputs, truth = held_out(shape)
    score = shape.score or PEER_SCORES[shape.task]
    body: dict[str, object] = {"model_version": MODEL_VERSION, "score": score, "alpha": ALPHA}
    labels = truth.tolist()
    if shape.task == "classification":
        names = class_names(shape)
        body |= {} if score == "candidates" else {"classes": names}
        labels = [[names[index]] if score == "multilabel" else names[index] for index in labels]
    examples = [row | {"label": label} for row, label in zip(_rows(shape, outputs), labels, strict=True)]
    return {**body, **shape.options, "examples": examples}


def request(shape: Shape, outputs: Floats) -> Request:
    plain = ENCODINGS[shape.encoding](shape, outputs)
    if shape.fresh_header is None:
        return plain
    return replace(plain, headers=plain.headers | {shape.fresh_header: FRESH})


def _rows(shape: Shape, outputs: Floats) -> list[dict[str, object]]:
    if shape.task == "regression":
        columns = {"prediction": outputs, "scale": outputs / 20, "lower": outputs - 8, "upper": outputs + 8}
        fields = shape.reads or ("prediction",)
        table = np.column_stack([columns[field] for field in fields])
        return [dict(zip(fields, row, strict=True)) for row in table.tolist()]
    if shape.reads == ("scores",):
        # Rounded to float32 like the probabilities, so that they take about as long to parse.
        return [{"scores": row} for row in (1 - outputs).astype(np.float32).tolist()]
    if shape.named:
        names = class_names(shape)
        field = (shape.reads or ("probabilities",))[0]
        return [{field: dict(zip(names, row, strict=True))} for row in outputs.tolist()]
    return [{"probabilities": row} for row in outputs.tolist()]


def _as_json(shape: Shape, outputs: Floats) -> Request:
    items = [{"id": FRESH, **row} if shape.item_ids else row for row in _rows(shape, outputs)]
    body = json.dumps({"model_version": MODEL_VERSION, "items": items}, separators=(",", ":"))
    return Request(PREDICT_PATH.format(shape), {"Content-Type": "application/json"}, body.encode())


def _as_npy(shape: Shape, outputs: Floats) -> Request:
    if shape.item_ids or shape.named:
        raise ValueError("A bare .npy carries neither item ids nor class names.")
    body = io.BytesIO()
    np.save(body, outputs.astype(np.float32))
    path = f"{PREDICT_PATH.format(shape)}?model_version={MODEL_VERSION}"
    return Request(path, {"Content-Type": "application/x-npy"}, body.getvalue())


ENCODINGS: dict[str, Callable[[Shape, Floats], Request]] = {"json": _as_json, "npy": _as_npy}
