"""The wire formats of the predict route: a JSON body, or a file. Both are answered in JSON."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec

from app.errors import Refusal, invalid_field
from app.inputs import documents, json_rows, sizes
from app.inputs.files.rows import FileRows
from app.inputs.files.table import FileLimits
from app.inputs.layout import Layout
from app.inputs.request_body import RequestBody, Upload
from app.serving.predictions.answered import AnsweredItems
from app.serving.predictions.jobs import Items
from app.serving.predictions.schemas import PredictFields, PredictReply, request_type


@cache
def _decoder(fields: tuple[str, ...] | None) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(request_type(fields))


@dataclass(slots=True)
class _BodyCodec:
    body: RequestBody
    limits: FileLimits

    def content(self) -> list[bytes | memoryview]:
        return self.body.content()

    def reply(self, answered: AnsweredItems, views: list[Any]) -> PredictReply:
        revision = answered.revision
        reply: PredictReply = {
            "predictor": revision.predictor,
            "revision": revision.number,
            "calibration_id": revision.calibration_id,
            "alpha": answered.calibration.recipe.alpha,
            "predictions": views,
        }
        if revision.adapt:
            reply["adaptive"] = True
        return reply


@dataclass(slots=True)
class JsonCodec(_BodyCodec):
    _items: Any = None
    _fields: tuple[str, ...] | None = None
    """The output fields that the items were decoded with; None while they are still text."""

    def open(self, likely_fields: tuple[str, ...]) -> tuple[str, bool]:
        text, self._fields = self.body.body, None
        if len(text) > json_rows.UNCOUNTED_BYTES:
            # Every part of a long body is measured before it is decoded.
            members = documents.members(text)
            self._items = json_rows.split(members.pop("items", None), "items", self.limits.rows)
            sizes.check_fields(members)
            # A stand-in for the items lets the other fields meet the same checks as in a short body.
            request = documents.decode(_decoder(None), msgspec.json.encode({**members, "items": [{}]}))
            return request.model_version, bool(request.include)
        # What an item must hold depends on the model that the body names. Nearly always that is the newest
        # model, and then one pass is enough.
        try:
            request, self._fields = _decoder(likely_fields).decode(text), likely_fields
        except (ValueError, RecursionError):
            request = documents.decode(_decoder(None), text)
        self._items = request.items
        self.limits.rows.check(len(request.items))
        return request.model_version, bool(request.include)

    def read(self, layout: Layout) -> Items:
        items, self._items = self._items, None
        if self._fields == layout.score.reads:
            return items  # type: ignore[no-any-return]
        return json_rows.read(
            documents.decode(_decoder(None), self.body.body).items if self._fields else items, layout
        )


@dataclass(slots=True)
class FileCodec(_BodyCodec):
    _inferred: dict[str, str] | None = None

    def open(self, likely_fields: tuple[str, ...]) -> tuple[str, bool]:
        request = documents.validate(PredictFields, self.body.split("items")[0])
        self._upload()
        return request.model_version, bool(request.include)

    def read(self, layout: Layout) -> Items:
        table = FileRows(*self._upload(), self.limits, layout)
        items, self._inferred = table.read(), table.inferred
        return items

    def reply(self, answered: AnsweredItems, views: list[Any]) -> PredictReply:
        if self._inferred is None:  # This is a retry that the predictor would now refuse.
            with suppress(Refusal):
                self.read(answered.calibration.layout)
        reply = _BodyCodec.reply(self, answered, views)
        return reply | {"columns": self._inferred} if self._inferred else reply

    def _upload(self) -> Upload:
        upload = self.body.split("items")[1]
        if not isinstance(upload, Upload):
            raise invalid_field("file", "is required: the table of items")
        return upload
