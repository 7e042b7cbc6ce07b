"""The service one would write in place of Coverset: FastAPI around one method, with no key and no record.

It is as fast as ordinary FastAPI gets. Handlers are `async def`, which saves a thread switch, and return
plain dicts, so that the response model is validated once. Replies hold only the item's id and its set.
"""

import gc
from operator import itemgetter
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import sqlalchemy as sa
import typer
import uvicorn
from fastapi import FastAPI
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter

from benchmarks.methods import Predict, calibrated
from benchmarks.shapes import Shape
from benchmarks.workload import PREDICT_PATH, Floats, class_names

Row = TypeVar("Row")


class Item(BaseModel):
    id: str | None = None


class ListedItem(Item):
    probabilities: list[float]


class NamedItem(Item):
    probabilities: dict[str, float]


class NumberItem(Item):
    prediction: float


class Query(BaseModel, Generic[Row]):
    model_version: str
    items: list[Row]


class SetPrediction(BaseModel):
    item_id: str | None
    set: list[str]


class IntervalPrediction(BaseModel):
    item_id: str | None
    lower: float
    upper: float


class Reply(BaseModel, Generic[Row]):
    predictions: list[Row]


def classifier(predict: Predict, shape: Shape) -> FastAPI:
    app = FastAPI()
    route = app.post(PREDICT_PATH.format(shape), response_model=Reply[SetPrediction])
    classes = np.array(class_names(shape), dtype=object)
    in_order = itemgetter(*classes)

    def reply(items: list[ListedItem] | list[NamedItem], rows: object) -> object:
        pairs = zip(items, predict(np.array(rows)), strict=True)
        return {"predictions": [{"item_id": item.id, "set": classes[mask].tolist()} for item, mask in pairs]}

    async def listed(query: Query[ListedItem]) -> object:
        return reply(query.items, [item.probabilities for item in query.items])

    async def named(query: Query[NamedItem]) -> object:
        return reply(query.items, [in_order(item.probabilities) for item in query.items])

    route(named if shape.named else listed)
    return app


def regressor(predict: Predict, shape: Shape) -> FastAPI:
    app = FastAPI()

    @app.post(PREDICT_PATH.format(shape), response_model=Reply[IntervalPrediction])
    async def intervals(query: Query[NumberItem]) -> object:
        ends = predict(np.array([item.prediction for item in query.items])).tolist()
        return {
            "predictions": [
                {"item_id": item.id, "lower": lower, "upper": upper}
                for item, (lower, upper) in zip(query.items, ends, strict=True)
            ]
        }

    return app


def committing(predict: Predict, folder: Path) -> Predict:
    """Stores each call's input and answer in SQLite, as durably as Coverset does."""
    engine = sa.create_engine(f"sqlite:///{folder}/records.db")
    columns = sa.Column("id", sa.Integer, primary_key=True), sa.Column("record", sa.JSON)
    records = sa.Table("records", sa.MetaData(), *columns)
    # One connection that stays open, and Core in place of the ORM, are the quickest that SQLAlchemy offers.
    connection, insert = engine.connect(), records.insert()
    for pragma in ("journal_mode = WAL", "synchronous = FULL"):
        connection.exec_driver_sql(f"PRAGMA {pragma}")
    records.create(connection)

    def predict_and_commit(outputs: Floats) -> NDArray[Any]:
        answers = predict(outputs)
        connection.execute(insert, {"record": {"input": outputs.tolist(), "answer": answers.tolist()}})
        connection.commit()
        return answers

    return predict_and_commit


def serve(peer: str, shape_json: str, port: int = 8000, folder: Path = Path()) -> None:
    shape = TypeAdapter(Shape).validate_json(shape_json)
    predict = calibrated(peer, shape)
    predict = committing(predict, folder) if shape.peers_commit else predict
    app = regressor(predict, shape) if shape.task == "regression" else classifier(predict, shape)
    # This process imports all three libraries. Their objects must not slow the collections of any one peer.
    gc.freeze()
    uvicorn.run(app, port=port, loop="uvloop", http="httptools", access_log=False, log_level="warning")


if __name__ == "__main__":
    typer.run(serve)
