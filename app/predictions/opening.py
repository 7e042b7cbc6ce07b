"""From a job's body to its items, and to the revision that serves them."""

from functools import cache
from typing import Any

import msgspec

from app.calibrations.service import Calibrations
from app.errors import invalid_field
from app.inputs import documents, json_rows
from app.inputs.files.rows import FileRows
from app.inputs.files.table import Bounds
from app.inputs.layout import Layout
from app.inputs.sent import Upload, is_json
from app.predictions.jobs import Job
from app.predictions.schemas import PredictFields, request_type
from app.predictors.predictor import Predictor, Revision


@cache
def _decoder(reads: tuple[str, ...] | None) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(request_type(reads))


class Opener:
    """For one predictor, during one batch."""

    def __init__(self, predictor: Predictor, calibrations: Calibrations, bounds: Bounds) -> None:
        self._predictor, self._calibrations, self._bounds = predictor, calibrations, bounds
        self._newest = predictor.newest
        self._reads = self._layout(self._newest).score.reads
        self._decode = _decoder(self._reads).decode

    def open(self, job: Job) -> tuple[Revision, bool]:
        """Sets the job's items. Returns the revision that serves it, and whether it asks for p-values."""
        revision, request = self._json(job) if is_json(job.sent.content_type) else self._file(job)
        if request.include:
            layout = self._layout(revision)
            if obstacles := ["intervals"] if layout.classes is None else layout.rule.options:
                why = (
                    f"p_values are for classes under the plain rule, and this calibration has {obstacles[0]}"
                )
                raise invalid_field("include", why)
        return revision, bool(request.include)

    def _json(self, job: Job) -> tuple[Revision, Any]:
        body = job.sent.body
        if len(body) > json_rows.UNCOUNTED_BYTES:
            json_rows.count_within(body, "items", self._bounds.rows)
        else:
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
        revision = self._predictor.revision_for(request.model_version)
        job.items = json_rows.read(request.items, self._layout(revision))
        return revision, request

    def _file(self, job: Job) -> tuple[Revision, Any]:
        fields, upload = job.sent.split("items")
        request = documents.validate(PredictFields, fields)
        if not isinstance(upload, Upload):
            raise invalid_field("file", "is required: the table of items")
        revision = self._predictor.revision_for(request.model_version)
        job.items = FileRows(*upload, self._bounds, self._layout(revision)).read()
        return revision, request

    def _layout(self, revision: Revision) -> Layout:
        return self._calibrations.load(revision.calibration_id).layout
