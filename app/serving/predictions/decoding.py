"""From a job's body to its items, and to the revision that serves them."""

from functools import cache
from typing import Any

import msgspec

from app.calibrating.calibrations.service import Calibrations
from app.conformal.batch import Batch
from app.errors import invalid_field
from app.inputs import documents, json_rows, sizes
from app.inputs.files.rows import FileRows
from app.inputs.files.table import FileLimits
from app.inputs.layout import Layout
from app.inputs.request_body import RequestBody, Upload, is_json
from app.inputs.validation import faults_within
from app.serving.predictions import reply_size
from app.serving.predictions.jobs import Job
from app.serving.predictions.schemas import PredictFields, request_type
from app.serving.predictors.predictor import Predictor, Revision


@cache
def _decoder(reads: tuple[str, ...] | None) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(request_type(reads))


def inferred_columns(sent: RequestBody, layout: Layout, bounds: FileLimits) -> dict[str, str] | None:
    """For the reply to a retry, whose file is otherwise not read."""
    upload = None if is_json(sent.content_type) else sent.split("items")[1]
    return FileRows(*upload, bounds, layout).inferred if isinstance(upload, Upload) else None


class RequestDecoder:
    """For one predictor, during one batch."""

    def __init__(self, predictor: Predictor, calibrations: Calibrations, bounds: FileLimits) -> None:
        self._predictor, self._calibrations, self._bounds = predictor, calibrations, bounds
        self._newest = predictor.newest
        self._newest_layout = self._layout(self._newest)
        self._reads = self._newest_layout.score.reads
        self._decode = _decoder(self._reads).decode

    def open(self, job: Job) -> tuple[Revision, bool]:
        """Sets the job's items. Returns the revision that serves it, and whether it asks for p-values."""
        revision, request = self._json(job) if is_json(job.sent.content_type) else self._file(job)
        layout = self._newest_layout if revision is self._newest else self._layout(revision)
        if request.include and (obstacle := layout.procedure.p_value_obstacle()):
            why = f"p_values are for classes under the plain rule, and this calibration has {obstacle}"
            raise invalid_field("include", why)
        with_p_values = bool(request.include)
        if layout.classes is not None:
            most = len(job.items) * reply_size.most_for_an_item(layout.classes, with_p_values)
            if most > self._bounds.expanded_bytes.value:
                self._check_reply(job, revision, with_p_values)
        return revision, with_p_values

    def _check_reply(self, job: Job, revision: Revision, with_p_values: bool) -> None:
        calibration = self._calibrations.ready(revision.calibration_id, with_p_values)
        if not isinstance(job.items, Batch):
            with faults_within("items"):
                job.items = json_rows.to_batch(job.items, calibration.layout)
        reply_size.check(calibration, job.items, with_p_values, self._bounds.expanded_bytes)

    def _json(self, job: Job) -> tuple[Revision, Any]:
        body = job.sent.body
        if len(body) > json_rows.UNCOUNTED_BYTES:
            return self._long_json(job)
        # What an item must hold depends on the model, which the body names. Nearly always it is what
        # the newest model's items hold, and then one pass is enough.
        try:
            request = self._decode(body)
        except (ValueError, RecursionError):
            pass
        else:
            self._bounds.rows.check(len(request.items))
            revision = self._predictor.revision_for(request.model_version)
            if revision is self._newest or self._layout(revision).score.reads == self._reads:
                job.items = request.items
                return revision, request
        request = documents.decode(_decoder(None), body)
        self._bounds.rows.check(len(request.items))
        return self._read(job, request, request.items)

    def _long_json(self, job: Job) -> tuple[Revision, Any]:
        """Every part is measured before it is decoded."""
        fields = documents.members(job.sent.body)
        rows = json_rows.split(fields.pop("items", None), "items", self._bounds.rows)
        sizes.check_fields(fields)
        # A stand-in for the items lets the other fields meet the same checks as in a short body.
        request = documents.decode(_decoder(None), msgspec.json.encode({**fields, "items": [{}]}))
        return self._read(job, request, rows)

    def _read(self, job: Job, request: Any, rows: list[msgspec.Raw]) -> tuple[Revision, Any]:
        revision = self._predictor.revision_for(request.model_version)
        job.items = json_rows.read(rows, self._layout(revision))
        return revision, request

    def _file(self, job: Job) -> tuple[Revision, Any]:
        fields, upload = job.sent.split("items")
        request = documents.validate(PredictFields, fields)
        if not isinstance(upload, Upload):
            raise invalid_field("file", "is required: the table of items")
        revision = self._predictor.revision_for(request.model_version)
        table = FileRows(*upload, self._bounds, self._layout(revision))
        job.items, job.inferred = table.read(), table.inferred
        return revision, request

    def _layout(self, revision: Revision) -> Layout:
        return self._calibrations.load(revision.calibration_id).layout
