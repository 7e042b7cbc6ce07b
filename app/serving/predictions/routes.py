"""POST /v1/predictors/{name}/predict: its description, and how it leads into `endpoint.py`."""

import re

from fastapi import APIRouter
from starlette.types import Scope

from app.access.authentication import needs
from app.access.retries import IdempotencyKey
from app.inputs.files.options import FileOptions
from app.inputs.files.table import FileLimits
from app.inputs.request_body import RequestBody, check_media_type, is_json
from app.inputs.rows import row_type
from app.serving.predictions import arrow_reply
from app.serving.predictions.codecs import FileCodec, JsonCodec
from app.serving.predictions.endpoint import CodecMaker, PredictDoor
from app.serving.predictions.schemas import PredictFields, PredictReply, request_type
from app.web.bodies import RawHeaders, content_type
from app.web.openapi import takes_rows
from app.web.routing import check_query, new_router

ROUTE = "/v1/predictors/{name}/predict"
QUERY = (*PredictFields.model_fields, *FileOptions.model_fields)


def description() -> APIRouter:
    """The route as the OpenAPI document shows it."""
    routes, items = new_router("Predicting"), list[row_type(labelled=False)]  # type: ignore[misc]
    body = takes_rows(request_type(None), bare_file=True, items=items)

    stream = {"type": "string", "format": "binary", "description": "An Arrow stream, with a row an item."}
    # JSON comes first, since Swagger UI asks for the first kind of reply, and generated clients read that.
    kinds = {"application/json": {}, arrow_reply.TYPE[1].decode(): {"schema": stream}}

    @routes.post(
        ROUTE,
        response_model=PredictReply,
        responses={200: {"content": kinds}},
        dependencies=[needs("predict")],
        openapi_extra=body,
    )
    def predict(name: str, idempotency_key: IdempotencyKey = None) -> None:
        """A set or an interval for each item, and the policy's action. Sent once it is durably recorded."""

    return routes


def _prepare(
    path: re.Match[str], scope: Scope, headers: RawHeaders, limits: FileLimits
) -> tuple[CodecMaker, bool]:
    kind, wants_arrow = content_type(headers), arrow_reply.TYPE[1] in headers.get(b"accept", b"")
    if is_file := not is_json(kind):
        check_media_type(kind, bare_file=True)
    query = check_query(scope["query_string"], QUERY if is_file else ()) if scope["query_string"] else {}
    codec = FileCodec if is_file else JsonCodec
    return lambda body: codec(RequestBody(kind, body, query), limits, wants_arrow), is_file


DOOR = PredictDoor(ROUTE, _prepare)
