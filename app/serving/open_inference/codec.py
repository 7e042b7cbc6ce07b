"""The protocol's request and reply, as a codec of the predict pipeline."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from app.errors import invalid_field, quote
from app.inputs.files.table import FileLimits
from app.inputs.layout import Layout
from app.serving.open_inference import message, tensors
from app.serving.open_inference.fields import read_items
from app.serving.open_inference.outputs import outputs_of, usual_outputs
from app.serving.predictions.jobs import Items, Predictions
from app.serving.predictors.predictor import Revision
from app.storage.packing import to_json
from app.web.replies import JSON_TYPE, Reply, encode


def axes(revision: Revision, layout: Layout) -> dict[str, str]:
    """Names the columns of the outputs. They are JSON text, since a parameter cannot be a list."""
    named = {"classes": layout.class_names, "extra_alphas": revision.extra_alphas}
    return {name: to_json(values) for name, values in named.items() if values}


@dataclass
class InferenceCodec:
    model_version: str | None
    """As the path gives it."""
    header_length: bytes | None
    limits: FileLimits
    body: bytes

    @cached_property
    def _message(self) -> message.Message:
        return message.read(self.body, self.header_length)

    def content(self) -> list[bytes]:
        return [encode(["v2", self.model_version, self.header_length]), self.body]

    def open(self, likely_fields: tuple[str, ...]) -> tuple[str, bool]:
        if not (model_version := self.model_version or self._message.model_version):
            raise invalid_field(
                "model_version",
                "is required, since a threshold holds only for the model that it was calibrated on. "
                "Use the path /v2/models/{predictor}/versions/{model_version}/infer",
            )
        return model_version, "p_values" in self._message.wanted

    def read(self, layout: Layout) -> Items:
        if wanted := self._message.wanted:
            known = outputs_of(layout)
            if unknown := [name for name in wanted if name not in known]:
                raise invalid_field(
                    "outputs", f"has {quote(unknown[0])}, which is none of {', '.join(known)}"
                )
        return read_items(self._message, layout, self.limits)

    def reply(self, predictions: Predictions, rows: slice) -> Reply:
        answered, ids, asked = predictions.answered[rows], predictions.ids[rows], self._message
        revision, layout = answered.revision, answered.calibration.layout
        wanted = asked.wanted or dict.fromkeys(usual_outputs(revision, layout), asked.is_binary)
        known = outputs_of(layout)
        written = [tensors.write(name, known[name].make(answered, ids), wanted[name]) for name in wanted]
        parameters: Any = {**answered.served_by(), **axes(revision, layout)}
        head = {
            "model_name": parameters.pop("predictor"),
            "model_version": revision.model_version,
            **({} if asked.id is None else {"id": asked.id}),
            "parameters": parameters,
            "outputs": [described for described, _ in written],
        }
        text = encode(head)
        if not any(wanted.values()):
            return text, [JSON_TYPE]
        headers = [(b"content-type", b"application/octet-stream"), (message.HEADER, b"%d" % len(text))]
        return b"".join([text, *(data for _, data in written)]), headers
