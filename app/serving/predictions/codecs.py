"""The wire formats of the predict route: a JSON body or a file, answered in JSON or in Arrow."""

from collections.abc import Sequence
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
from app.serving.predictions import arrow_reply
from app.serving.predictions.jobs import Items, Predictions
from app.serving.predictions.schemas import PredictFields, request_type
from app.web.replies import JSON_TYPE, Reply, encode


@cache
def _decoder(fields: tuple[str, ...] | None) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(request_type(fields))


@dataclass(slots=True)
class _BodyCodec:
    body: RequestBody
    limits: FileLimits
    wants_arrow: bool
    _include: Sequence[str] = ()
    _inferred: dict[str, str] | None = None
    """The file's columns that were taken for a field of another name; None until it has been read."""
    _dialect: dict[str, int | str] | None = None

    def content(self) -> list[bytes | memoryview]:
        return self.body.content()

    def _opened(self, request: Any) -> tuple[str, bool]:
        self._include = request.include
        return request.model_version, "p_values" in request.include

    def reply(self, predictions: Predictions, rows: slice) -> Reply:
        answered = predictions.answered
        reply: Any = answered.served_by()
        if self._inferred:
            reply["columns"] = self._inferred
        if self.wants_arrow or "classes" in self._include:
            reply["classes"] = answered.calibration.class_names or None
        if self.wants_arrow:
            about = reply | (self._dialect or {})
            return arrow_reply.write(answered[rows], predictions.ids[rows], about), [arrow_reply.TYPE]
        reply["predictions"] = predictions.views(rows)
        return encode(reply), [JSON_TYPE]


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
            stand_in = msgspec.json.encode({**members, "items": [{}]})
            return self._opened(documents.decode(_decoder(None), stand_in))
        # What an item must hold depends on the model that the body names. Nearly always that is the newest
        # model, and then one pass is enough.
        try:
            request, self._fields = _decoder(likely_fields).decode(text), likely_fields
        except (ValueError, RecursionError):
            request = documents.decode(_decoder(None), text)
        self._items, opened = request.items, self._opened(request)
        self.limits.rows.check(len(request.items))
        return opened

    def read(self, layout: Layout) -> Items:
        items, self._items = self._items, None
        if self._fields == layout.score.reads:
            return items  # type: ignore[no-any-return]
        return json_rows.read(
            documents.decode(_decoder(None), self.body.body).items if self._fields else items, layout
        )


@dataclass(slots=True)
class FileCodec(_BodyCodec):
    def open(self, likely_fields: tuple[str, ...]) -> tuple[str, bool]:
        opened = self._opened(documents.validate(PredictFields, self.body.split("items")[0]))
        self._upload()
        return opened

    def read(self, layout: Layout) -> Items:
        table = FileRows(*self._upload(), self.limits, layout)
        items, self._inferred, self._dialect = table.read(), table.inferred, table.dialect()
        return items

    def reply(self, predictions: Predictions, rows: slice) -> Reply:
        if self._inferred is None:  # This is a retry that the predictor would now refuse.
            with suppress(Refusal):
                self.read(predictions.answered.calibration.layout)
        return _BodyCodec.reply(self, predictions, rows)

    def _upload(self) -> Upload:
        upload = self.body.split("items")[1]
        if not isinstance(upload, Upload):
            raise invalid_field("file", "is required: the table of items")
        return upload
