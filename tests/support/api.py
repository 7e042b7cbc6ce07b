"""The service's HTTP API, as tests call it. `try_` methods return the raw response; others expect success."""

import json
from dataclasses import dataclass

import httpx

from tests.support.data import unique
from tests.support.replies import ok

JSON = {"Content-Type": "application/json"}


@dataclass
class Api:
    client: httpx.Client

    def send(self, method, path, body, headers=None):
        """Bytes and iterators go as they are. Dicts go through `json`, which writes NaN and any surrogate."""
        content = json.dumps(body) if isinstance(body, dict | list) else body
        return self.client.request(method, path, content=content, headers=JSON | (headers or {}))

    def get(self, path, **query):
        return ok(self.client.get(path, params=query))

    def pages(self, path, **query):
        page = self.get(path, **query)
        yield page["items"]
        while page["next"] is not None:
            page = self.get(path, **query, cursor=page["next"])
            yield page["items"]

    def all(self, path, **query):
        return [item for page in self.pages(path, **query) for item in page]

    def try_calibrate(self, body):
        return self.send("POST", "/v1/calibrations", body)

    def calibrate(self, body):
        return ok(self.try_calibrate(body), 201)

    def try_compare(self, body, *scores):
        """From a calibration's body, under its own score unless others are named."""
        shared = {field: value for field, value in body.items() if field != "score"}
        return self.send("POST", "/v1/comparisons", shared | {"scores": scores or [body["score"]]})

    def compare(self, body, *scores):
        return ok(self.try_compare(body, *scores), 201)

    def try_review(self, prediction, label, **fields):
        return self.send("POST", f"/v1/reviews/{prediction['id']}", {"label": label, **fields})

    def try_put(self, name, calibration, headers=None, **fields):
        body = {"calibration_id": calibration["id"], **fields}
        return self.send("PUT", f"/v1/predictors/{name}", body, headers)

    def deploy(self, body, name=None, **fields):
        """Calibrate, and put the result behind a predictor: a new one unless it is named."""
        predictor = Predictor(self, name or unique("predictor"), ok(self.try_calibrate(body), 200, 201))
        predictor.put(**fields)
        return predictor

    def record(self, prediction):
        return self.get(f"/v1/predictions/{prediction['id']}")


def as_item(output):
    """A dict is an item already; a list stands for its probabilities, and a number for its prediction."""
    if isinstance(output, dict):
        return output
    return {"probabilities" if isinstance(output, list) else "prediction": output}


@dataclass
class Predictor:
    """One model under one predictor's name."""

    api: Api
    name: str
    calibration: dict

    @property
    def path(self):
        return f"/v1/predictors/{self.name}"

    @property
    def model(self):
        return self.calibration["model_version"]

    def put(self, **fields):
        return ok(self.api.try_put(self.name, self.calibration, **fields), 200, 201)

    def body(self, *outputs, **fields):
        return {"model_version": self.model, "items": [as_item(output) for output in outputs]} | fields

    def send(self, body, headers=None):
        return self.api.send("POST", f"{self.path}/predict", body, headers)

    def try_predict(self, *outputs, **fields):
        return self.send(self.body(*outputs, **fields))

    def reply(self, *outputs):
        return ok(self.try_predict(*outputs))

    def predict(self, *outputs):
        return self.reply(*outputs)["predictions"]

    def one(self, output):
        (prediction,) = self.predict(output)
        return prediction

    def records(self, **filters):
        return self.api.all("/v1/predictions", predictor=self.name, **filters)

    def try_outcomes(self, outcomes, **fields):
        return self.api.send("POST", f"{self.path}/outcomes", {"outcomes": outcomes, **fields})

    def label(self, predictions, labels):
        """How many of these labels were new or changed."""
        return ok(self.try_outcomes(outcomes_of(predictions, labels)))["recorded"]

    def report(self, **query):
        return self.api.get(f"{self.path}/report", **query)

    def try_recalibrate(self, **fields):
        return self.api.send("POST", f"{self.path}/recalibrate", fields)


def outcomes_of(predictions, labels):
    return [{"prediction_id": p["id"], "label": label} for p, label in zip(predictions, labels, strict=True)]


def ids(records):
    return [record["id"] for record in records]


def warning_codes(record):
    return [warning["code"] for warning in record["warnings"]]
