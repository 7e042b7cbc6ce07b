"""Mixed traffic that fills a database through the service.

Rare values occur only among the first SMALL predictions. So they match the same records at every size, and a
search for them, newest first, has the whole database to get past.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from random import Random
from typing import Any

import httpx

from benchmarks.contenders import publish, succeeded
from benchmarks.workload import FRESH, Request

SMALL = 100_000
CLASSES, ITEMS, GROUPS = 10, 1000, 20
# A step is one large request and SINGLES of one item.
SINGLES = 1
STEP = ITEMS + SINGLES
LABELLED = 50
RARE_REVISION = 3
COMMON = [(f"common-{name}", f"model-{model}") for name in range(3) for model in range(2)]


def _probabilities(top: int, confidence: float) -> list[float]:
    rest = round((1 - confidence) / (CLASSES - 1), 3)
    return [round(confidence, 3) if index == top else rest for index in range(CLASSES)]


def _calibration(model: str, alpha: float = 0.1) -> dict[str, object]:
    """Its sets hold the classes whose probability is above about 0.55."""
    examples = [{"probabilities": _probabilities(0, 0.5 + n / 200), "label": 0} for n in range(100)]
    fields = {"model_version": model, "score": "lac", "alpha": alpha, "classes": list(range(CLASSES))}
    return fields | {"examples": examples}


def _request(predictor: str, model: str, items: list[dict[str, object]]) -> Request:
    body = json.dumps({"model_version": model, "items": items}, separators=(",", ":")).encode()
    return Request(f"/v1/predictors/{predictor}/predict", {"Content-Type": "application/json"}, body)


class History:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        # When each step began, and predictions from all over the history.
        self.times: list[str] = []
        self.samples: list[dict[str, Any]] = []
        for predictor, model in COMMON:
            common = publish(client, predictor, _calibration(model), policy={"on_empty": "review"})
        for revision in range(1, RARE_REVISION + 1):
            rare = publish(client, "rare", _calibration("rare", revision / 20))
        # The common, rare and absent value of each filter; None where there is no such value.
        self.filters: dict[str, tuple[object, object, object]] = {
            "item_id": ("common", "rare", "absent"),
            "calibration_id": (common, rare, "cal_" + "0" * 16),
            "group": ("group-0", "rare", "absent"),
            "covered": (True, False, None),
            "action": ("accept", "review", "best_guess"),
            "condition": ("ok", "empty", "oversized"),
            "model_version": ("model-0", "rare", "absent"),
            "predictor": ("common-0", "rare", "absent"),
            "revision": (1, RARE_REVISION, RARE_REVISION + 1),
        }
        random = Random(0)
        self._items: list[dict[str, object]] = [
            {
                "id": FRESH if position else "common",
                "group": f"group-{random.randrange(GROUPS)}",
                "probabilities": _probabilities(position % CLASSES, random.uniform(0.7, 0.99)),
            }
            for position in range(ITEMS)
        ]
        self._large = [_request(*target, self._items) for target in COMMON]

    def add(self, predictions: int) -> None:
        """At least this many more."""
        first = len(self.times)
        self.times += [""] * -(-predictions // STEP)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._step, range(first, len(self.times))))

    def _step(self, number: int) -> None:
        self.times[number] = datetime.now(UTC).isoformat()
        predictor, model = COMMON[number % len(COMMON)]
        large, single = self._large[number % len(COMMON)], _request(predictor, model, self._items[:1])
        early = number * STEP < SMALL
        sampled = number % (5 if early else 101) == 2
        if sampled and early:
            odd: dict[str, object] = {"id": "rare", "group": "rare", "probabilities": _probabilities(0, 0.1)}
            large = _request(predictor, model, [*self._items[:-1], odd])
            single = _request("rare", "rare", self._items[:1])
        reply = self._send(large)
        for _ in range(SINGLES):
            self._send(single)
        if sampled:
            answers = reply.json()["predictions"]
            self.samples.append(answers[1 + number % (ITEMS - 2)])
            # Each label is its item's top class, so only the odd item's empty set misses.
            outcomes = [
                {"prediction_id": answers[position]["id"], "label": position % CLASSES}
                for position in range(ITEMS - LABELLED, ITEMS)
            ]
            succeeded(self._client.post(f"/v1/predictors/{predictor}/outcomes", json={"outcomes": outcomes}))

    def _send(self, template: Request) -> httpx.Response:
        request = template.filled()
        return succeeded(self._client.post(request.path, content=request.body, headers=request.headers))
