"""POST /v1/predictors/{name}/predict as a plain ASGI app: FastAPI's routing would cost more than the job."""

import re
from functools import partial

from fastapi import APIRouter
from starlette.types import Receive, Scope, Send

from app.access.authentication import Access, needs
from app.access.retries import REPLAYED, IdempotencyKey, read_key
from app.inputs.files.options import FileOptions
from app.inputs.files.table import FileLimits
from app.inputs.request_body import RequestBody, check_media_type, is_json
from app.inputs.rows import row_type
from app.serving.predictions.codecs import FileCodec, JsonCodec
from app.serving.predictions.jobs import Job
from app.serving.predictions.lanes import Lane
from app.serving.predictions.pipeline import Pipeline
from app.serving.predictions.schemas import PredictFields, PredictReply, request_type
from app.settings import Settings
from app.storage.group_commit import GroupCommit
from app.storage.patience import arrival
from app.web.admission import Admission
from app.web.bodies import RawHeaders, content_type, read_body
from app.web.openapi import takes_rows
from app.web.problems import MethodNotAllowed
from app.web.routing import check_query, encode, new_router

ROUTE = "/v1/predictors/{name}/predict"
PATH = re.compile(ROUTE.format(name="([^/]+)"))
QUERY = (*PredictFields.model_fields, *FileOptions.model_fields)

# Files and larger bodies take their own lane, so that a bulk job does not hold up small requests.
SMALL_BYTES = 512 << 10
BATCH_BYTES = 1 << 20
# A file can expand far beyond its size, so only a few share a batch.
FILE_BYTES = BATCH_BYTES // 4


def description() -> APIRouter:
    """The route as the OpenAPI document shows it."""
    routes, items = new_router("Predicting"), list[row_type(labelled=False)]  # type: ignore[misc]
    body = takes_rows(request_type(None), bare_file=True, items=items)

    @routes.post(ROUTE, response_model=PredictReply, dependencies=[needs("predict")], openapi_extra=body)
    def predict(name: str, idempotency_key: IdempotencyKey = None) -> None:
        """A set or an interval for each item, and the policy's action. Sent once it is durably recorded."""

    return routes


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
        self, name: str, scope: Scope, headers: RawHeaders, receive: Receive, send: Send
    ) -> None:
        """Raises, before sending anything, if the request is refused."""
        if scope["method"] != "POST":
            raise MethodNotAllowed("POST")
        caller = await self._access.authorize(headers, ("predict",), current=False)
        kind = content_type(headers)
        if is_file := not is_json(kind):
            check_media_type(kind, bare_file=True)
        query = check_query(scope["query_string"], QUERY if is_file else ()) if scope["query_string"] else {}
        if (key := headers.get(b"idempotency-key")) is not None:
            key = read_key(key)

        with self._admission.place(scope, receive) as counted:
            body = await read_body(headers, counted, self._limits.expanded_bytes)
            codec = (FileCodec if is_file else JsonCodec)(RequestBody(kind, body, query), self._limits)
            job = Job(name, caller, codec, arrival.get(), key)
            size = max(len(body), FILE_BYTES) if is_file else len(body)
            await (self._small if size <= SMALL_BYTES and not is_file else self._large).submit(job, size)
            if isinstance(job.result, Exception):
                raise job.result

        reply = encode(job.result)
        sent = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
        if job.was_replayed:
            sent.append(REPLAYED)
        await send({"type": "http.response.start", "status": 200, "headers": sent})
        await send({"type": "http.response.body", "body": reply})
