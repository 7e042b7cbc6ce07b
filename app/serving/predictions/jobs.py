"""What the predict pipeline takes and gives. A wire format plugs in by implementing `Codec`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from app.access.callers import Caller
from app.conformal.batch import Batch
from app.inputs.layout import Layout
from app.serving.predictions.answered import AnsweredItems
from app.storage.changes import Snapshot
from app.web.replies import Reply

Items = Batch | Sequence[Any]
"""A checked batch; or rows of `inputs.rows.row_type`, which the pipeline checks for many jobs at once."""


@dataclass(slots=True)
class Predictions:
    """The predictions of one revision's requests, one request after another, with the ids that they get."""

    answered: AnsweredItems
    ids: list[str]
    _views: list[Any] | None = None

    def views(self, rows: slice) -> list[Any]:
        """Gives some rows as `Prediction`s. All are made at the first call, which is far quicker."""
        if self._views is None:
            self._views = self.answered.views(self.ids)
        return self._views[rows]


class Codec(Protocol):
    """Reads one request and makes its reply. No method may use the database, and each may be called again."""

    def content(self) -> Iterable[bytes | memoryview]:
        """What makes a retry the same as the first request."""

    def open(self, likely_fields: tuple[str, ...]) -> tuple[str, bool]:
        """Gives the model's version, and whether p-values are wanted.

        `likely_fields` are the output fields of the predictor's newest model.
        """

    def read(self, layout: Layout) -> Items: ...

    def reply(self, predictions: Predictions, rows: slice) -> Reply:
        """`rows` are this request's predictions. A retry may get here without having been opened or read."""


@dataclass(slots=True, eq=False)
class Job:
    predictor: str
    caller: Caller
    codec: Codec
    arrival: float
    """When the request had arrived in full; see `storage.patience`."""
    idempotency_key: bytes | None = None

    result: Reply | Exception | None = None
    """The codec's reply, or an exception. Until it is set, the job takes part in the next round."""
    was_replayed: bool = False

    # The rest is the pipeline's own, and holds for one round.
    digest: bytes | None = None
    """The request's `idempotency_digest`."""
    basis: Snapshot[Any] | None = None
    """The state of the predictor that the job was answered or refused under."""
    refusal: Exception | None = None
    """It becomes the result only if the basis proves current, and the job is no retry."""
    items: Items = ()
    count: int = 0
    """The number of its items."""
    row: tuple[Any, ...] = ()
