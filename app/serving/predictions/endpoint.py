"""Takes requests for predictions as a plain ASGI app, since FastAPI's routing costs more than the job."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from starlette.types import Receive, Scope

from app.access.authentication import Access
from app.access.retries import REPLAYED, key_in
from app.inputs.files.table import FileLimits
from app.serving.predictions.jobs import Codec, Job
from app.serving.predictions.lanes import Lane
from app.serving.predictions.pipeline import Pipeline
from app.settings import Settings
from app.storage.group_commit import GroupCommit
from app.storage.patience import arrival
from app.web.admission import Admission
from app.web.bodies import RawHeaders, read_body
from app.web.replies import Reply
from app.web.routing import Door

# Files and larger bodies take their own lane, so that a bulk job does not hold up small requests.
SMALL_BYTES = 512 << 10
BATCH_BYTES = 1 << 20
# A file can expand far beyond its size, so only a few share a batch.
FILE_BYTES = BATCH_BYTES // 4

CodecMaker = Callable[[bytes], Codec]


@dataclass(frozen=True)
class PredictDoor(Door):
    """One protocol's way into the pipeline."""

    prepare: Callable[[re.Match[str], Scope, RawHeaders, FileLimits], tuple[CodecMaker, bool]]
    """Checks all but the body. Gives what makes the body's codec, and whether the body is a file."""


class PredictEndpoint:
    def __init__(self, pipeline: Pipeline, access: Access, settings: Settings) -> None:
        self._access = access
        # The large lane has two threads, so that one batch is read while another is committed.
        self.small_lane, self.large_lane = Lane(1, computes_on_loop=True), Lane(2, computes_on_loop=False)
        self._small, self._large = (
            GroupCommit[Job](partial(pipeline.answer, lane), lane.threads, BATCH_BYTES)
            for lane in (self.small_lane, self.large_lane)
        )
        self._limits = FileLimits(*map(settings.limit, ("max_predict_bytes", "max_items", "max_classes")))
        self._admission = Admission(settings.max_waiting, settings.max_waiting_bytes)

    async def __call__(
        self, door: PredictDoor, path: re.Match[str], scope: Scope, headers: RawHeaders, receive: Receive
    ) -> Reply:
        caller = await self._access.authorize(headers, ("predict",), current=False)
        codec_of, is_file = door.prepare(path, scope, headers, self._limits)
        key = key_in(headers)

        with self._admission.place(scope, receive) as counted:
            body = await read_body(headers, counted, self._limits.expanded_bytes)
            job = Job(path[1], caller, codec_of(body), arrival.get(), key)
            size = max(len(body), FILE_BYTES) if is_file else len(body)
            await (self._small if size <= SMALL_BYTES and not is_file else self._large).submit(job, size)
            if isinstance(job.result, Exception):
                raise job.result

        assert job.result
        if job.was_replayed:
            job.result[1].append(REPLAYED)
        return job.result
