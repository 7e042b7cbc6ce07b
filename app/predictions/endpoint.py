"""POST /v1/predictors/{name}/predict as a plain ASGI app: FastAPI's routing would cost more than the job."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.types import Receive, Scope, Send

from app.db.group_commit import GroupCommit
from app.errors import Refusal
from app.inputs.files.columns import FileOptions
from app.inputs.sent import Sent, check_media_type, is_json
from app.predictions.schemas import PredictFields, PredictReply
from app.predictions.service import Job, Predictions
from app.settings import Settings
from app.web.access import Access
from app.web.bodies import content_type, read_body
from app.web.problems import MethodNotAllowed, problem
from app.web.replies import encode
from app.web.routing import check_query

PATH = re.compile(r"/v1/predictors/([^/]+)/predict")

QUERY = (*PredictFields.model_fields, *FileOptions.model_fields)

# Files and larger bodies take their own lane, so that a bulk job does not hold up small requests.
SMALL_BYTES = 64 << 10
BATCH_BYTES = 1 << 20


class PredictEndpoint:
    def __init__(self, predictions: Predictions, access: Access, settings: Settings) -> None:
        self._access = access
        self._settings = settings
        self._small: GroupCommit[Job, PredictReply] = GroupCommit(predictions.answer, 1, BATCH_BYTES)
        self._large: GroupCommit[Job, PredictReply] = GroupCommit(predictions.answer, 2, BATCH_BYTES)
        self._body_limit = settings.limit("max_predict_bytes")
        self._waiting = 0
        self._waiting_bytes = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._small.running(), self._large.running():
            yield

    async def __call__(self, name: str, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            body = encode(await self._predict(name, scope, receive))
        except Exception as error:
            await problem(error)(scope, receive, send)
            return
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _predict(self, name: str, scope: Scope, receive: Receive) -> PredictReply:
        if scope["method"] != "POST":
            raise MethodNotAllowed("POST")
        headers = dict(scope["headers"])
        caller = await self._access.authorize(headers, ("predict",))
        kind = content_type(headers)
        if is_file := not is_json(kind):
            check_media_type(kind, bare_file=True)
        query = check_query(scope["query_string"], QUERY if is_file else ()) if scope["query_string"] else {}
        settings, held = self._settings, 0

        def hold(size: int) -> None:
            nonlocal held
            held += size
            self._waiting_bytes += size
            # A body that waits alone is bounded by its own limit.
            if self._waiting_bytes > max(settings.max_waiting_bytes, held):
                raise _overloaded()

        if self._waiting >= settings.max_waiting:
            raise _overloaded()
        self._waiting += 1
        try:
            body = await read_body(headers, receive, self._body_limit, hold)
            lane = self._small if held <= SMALL_BYTES and not is_file else self._large
            return await lane.submit(Job(name, caller.name, Sent(kind, body, query)), held)
        finally:
            self._waiting -= 1
            self._waiting_bytes -= held


def _overloaded() -> Refusal:
    return Refusal("overloaded", "Too many predictions are waiting to be recorded. Try again shortly.")
