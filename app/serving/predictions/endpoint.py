"""POST /v1/predictors/{name}/predict as a plain ASGI app: FastAPI's routing would cost more than the job."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.types import Receive, Scope, Send

from app.access.authentication import Access
from app.access.retries import REPLAYED, read_key
from app.inputs.files.options import FileOptions
from app.inputs.request_body import RequestBody, check_media_type, is_json
from app.serving.predictions.jobs import Job
from app.serving.predictions.schemas import PredictFields
from app.serving.predictions.service import Predictions
from app.settings import Settings
from app.storage.group_commit import GroupCommit
from app.storage.patience import arrival
from app.storage.threads import Threads
from app.web.admission import Admission
from app.web.bodies import RawHeaders, content_type, read_body
from app.web.problems import MethodNotAllowed
from app.web.replies import encode
from app.web.routing import check_query

ROUTE = "/v1/predictors/{name}/predict"
PATH = re.compile(ROUTE.format(name="([^/]+)"))
QUERY = (*PredictFields.model_fields, *FileOptions.model_fields)

# Files and larger bodies take their own lane, so that a bulk job does not hold up small requests.
SMALL_BYTES = 512 << 10
BATCH_BYTES = 1 << 20
# A file can expand far beyond its size, so only a few share a batch.
FILE_BYTES = BATCH_BYTES // 4


class PredictEndpoint:
    def __init__(self, predictions: Predictions, access: Access, settings: Settings) -> None:
        self._access = access
        # A thread for the small lane, and two so that one large batch is read while another is committed.
        self._threads = small, large = Threads(1), Threads(2)
        self._small = GroupCommit[Job](
            lambda jobs: predictions.answer_from_memory(jobs, small), small.count, BATCH_BYTES
        )
        self._large = GroupCommit[Job](
            lambda jobs: large.run(lambda: predictions.answer(jobs)), large.count, BATCH_BYTES
        )
        self._body_limit = settings.limit("max_predict_bytes")
        self._admission = Admission(settings.max_waiting, settings.max_waiting_bytes)

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._threads[0].running(), self._threads[1].running():
            yield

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
            body = await read_body(headers, counted, self._body_limit)
            job = Job(name, caller, RequestBody(kind, body, query), arrival.get(), key)
            size = max(len(body), FILE_BYTES) if is_file else len(body)
            await (self._small if size <= SMALL_BYTES and not is_file else self._large).submit(job, size)
            if isinstance(job.result, Exception):
                raise job.result

        reply = encode(job.result)
        sent = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
        if job.replayed:
            sent.append(REPLAYED)
        await send({"type": "http.response.start", "status": 200, "headers": sent})
        await send({"type": "http.response.body", "body": reply})
