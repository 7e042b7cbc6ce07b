"""Calibrate, publish and predict with a digit classifier's outputs, as any HTTP client would.

digits.csv holds a logistic regression's probabilities for held-out images of "Optical Recognition of
Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI Machine Learning Repository), in random order.
scripts/make_digits.py makes it.
"""

import csv
import ipaddress
from collections import Counter
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

import httpx

PREDICTOR = "digits"
MODEL_VERSION = "digits-1"
CLASSES = list(range(10))
ALPHA = 0.05
POLICY = {"on_empty": "review", "max_size": 1, "on_oversized": "abstain"}

Json = dict[str, Any]


class DemoError(Exception):
    """The service was unreachable or refused a step. The message is meant for the user."""


def run(url: str, key: str | None) -> None:
    """Print what the service at `url` makes of the digits.

    A second run finds the same calibration and revision, and only adds predictions.
    """
    url = url.rstrip("/").removesuffix("/v1")
    rows = load_rows()
    examples, unseen = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    items = [{"id": row["id"], "probabilities": row["probabilities"]} for row in unseen]

    with connect(url, key) as client:
        calibration = _send(
            client,
            "POST",
            "/v1/calibrations",
            model_version=MODEL_VERSION,
            score="lac",
            alpha=ALPHA,
            classes=CLASSES,
            examples=examples,
        )
        path = f"/v1/predictors/{PREDICTOR}"
        _send(client, "PUT", path, calibration_id=calibration["id"], policy=POLICY)
        reply = _send(client, "POST", f"{path}/predict", model_version=MODEL_VERSION, items=items)

    print(_summary(calibration, unseen, reply["predictions"]))
    print(_links(url, calibration["id"], reply["predictions"][0]["id"], needs_key=bool(key)))


def load_rows() -> list[Json]:
    """The bundled images, each in the form of a calibration example."""
    table = files("app.demo").joinpath("digits.csv").read_text(encoding="utf-8")
    return [
        {
            "id": row["id"],
            "label": int(row["label"]),
            "probabilities": [float(row[f"p_{digit}"]) for digit in CLASSES],
        }
        for row in csv.DictReader(table.splitlines())
    ]


def connect(url: str, key: str | None) -> httpx.Client:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise DemoError(f"{url!r} is not a URL: {error}") from error
    if address.scheme not in ("http", "https") or not address.host:
        raise DemoError(f"{url!r} is not an HTTP URL. Give one such as http://localhost:8000.")
    return httpx.Client(
        base_url=address,
        headers={b"Authorization": f"Bearer {key}".encode()} if key else None,
        timeout=60,
        # A proxy named in the environment cannot reach this machine's loopback.
        trust_env=not _is_loopback(address.host),
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _send(client: httpx.Client, method: str, path: str, **body: object) -> Json:
    try:
        response = client.request(method, path, json=body)
    except httpx.HTTPError as error:
        raise DemoError(
            f"Cannot reach Coverset at {client.base_url} ({error}). "
            "Start it with `coverset serve`, or pass its address with --url."
        ) from error

    if not response.headers.get("Content-Type", "").startswith(
        "application/json" if response.is_success else "application/problem+json"
    ):
        raise DemoError(
            f"The server at {client.base_url} does not look like Coverset: "
            f"it answered {method} {path} with {response.status_code} {response.reason_phrase}."
        )
    reply: Json = response.json()
    if not response.is_success:
        hint = " Set COVERSET_ADMIN_KEY to the service's key." if response.status_code == 401 else ""
        raise DemoError(f"{method} {path} was refused ({response.status_code}): {reply.get('detail')}{hint}")
    return reply


def _summary(calibration: Json, unseen: list[Json], predictions: list[Json]) -> str:
    total = len(unseen)
    covered = sum(row["label"] in answer["set"] for row, answer in zip(unseen, predictions, strict=True))
    correct = sum(row["label"] == max(CLASSES, key=row["probabilities"].__getitem__) for row in unseen)
    sizes = [answer["size"] for answer in predictions]
    return (
        f"Calibrated {MODEL_VERSION} on {calibration['n']} handwritten digits at alpha {ALPHA}: "
        f"k = {calibration['k']}, threshold = {calibration['threshold']:.4f}\n"
        f"Predicted {total} others; the model's top class is right for {correct / total:.1%}.\n\n"
        f"  Coverage   {covered / total:.1%} ({covered} of {total} sets hold the true digit; "
        f"the target is {1 - ALPHA:.0%} on average)\n"
        f"  Set sizes  mean {sum(sizes) / total:.2f} ({_tally(f'size {size}' for size in sorted(sizes))})\n"
        f"  Actions    {_tally(sorted(answer['action'] for answer in predictions))}\n"
    )


def _tally(names: Iterable[str]) -> str:
    return ", ".join(f"{name}: {count}" for name, count in Counter(names).items())


def _links(url: str, calibration_id: str, prediction_id: str, *, needs_key: bool) -> str:
    note = "\n\nThe /v1 addresses need the header `Authorization: Bearer <key>`." if needs_key else ""
    return (
        f"  API reference    {url}/docs\n"
        f"  The calibration  {url}/v1/calibrations/{calibration_id}\n"
        f"  An audit record  {url}/v1/predictions/{prediction_id}\n"
        f"  Abstentions      {url}/v1/predictions?predictor={PREDICTOR}&action=abstain{note}"
    )
