"""The protocol's routes. It has its own specification, so the OpenAPI document leaves them out."""

import re
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from starlette.types import Scope

from app.access.authentication import needs
from app.access.callers import Caller
from app.calibrating.calibrations.service import Calibrations
from app.inputs.files.table import FileLimits
from app.inputs.layout import Layout
from app.serving.open_inference.codec import InferenceCodec, axes
from app.serving.open_inference.message import HEADER
from app.serving.open_inference.outputs import outputs_of, usual_outputs
from app.serving.predictions.endpoint import CodecMaker, PredictDoor
from app.serving.predictors.predictor import Predictor, Revision
from app.serving.predictors.service import Predictors
from app.web.bodies import RawHeaders
from app.web.health import Readiness
from app.web.routing import check_query, new_router, reply

_MODEL = "/v2/models/{name}"
_VERSION = _MODEL + "/versions/{model_version:path}"  # A model's version may hold a slash.


def _prepare(
    path: re.Match[str], scope: Scope, headers: RawHeaders, limits: FileLimits
) -> tuple[CodecMaker, bool]:
    # The protocol's clients send any Content-Type, or none.
    if scope["query_string"]:
        check_query(scope["query_string"], ())
    return partial(InferenceCodec, path[2], headers.get(HEADER), limits), False


DOOR = PredictDoor(
    "/v2/models/{name}/versions/{model_version}/infer",
    _prepare,
    pattern="/v2/models/([^/]+)(?:/versions/(.+))?/infer",
)


def router(predictors: Predictors, calibrations: Calibrations, readiness: Readiness) -> APIRouter:
    routes = new_router("Open Inference Protocol")
    routes.include_in_schema = False

    def find(
        caller: Annotated[Caller, needs("predict", "calibrate", "audit")], name: str, request: Request
    ) -> tuple[Predictor, Revision]:
        """Without a version in the path, this gives the newest model in service."""
        predictor = predictors.get(caller, name)
        newest = next(iter(predictor.serving or predictor.latest))
        return predictor, predictor.revision_for(request.path_params.get("model_version", newest))

    @routes.get("/v2/health/live")
    async def server_live() -> Response:
        return reply({"live": True})

    @routes.get("/v2/health/ready")
    async def server_ready() -> Response:
        await readiness.check()
        return reply({"ready": True})

    @routes.get("/v2", dependencies=[needs()])
    def server_metadata() -> Response:
        return reply(
            {"name": "coverset", "version": version("coverset"), "extensions": ["binary_tensor_data"]}
        )

    @routes.get(f"{_MODEL}/ready", dependencies=[Depends(find)])
    @routes.get(f"{_VERSION}/ready", dependencies=[Depends(find)])
    async def model_ready(name: str) -> Response:
        await readiness.check()
        return reply({"name": name, "ready": True})

    @routes.get(_MODEL)
    @routes.get(_VERSION)
    def model_metadata(found: Annotated[tuple[Predictor, Revision], Depends(find)]) -> Response:
        predictor, revision = found
        layout = calibrations.load(revision.calibration_id).under(revision.adapt).layout
        known = outputs_of(layout, len(revision.extra_alphas))
        outputs = [_shown(name, *known[name][:2]) for name in usual_outputs(revision, layout)]
        return reply(
            {
                "name": revision.predictor,
                "versions": list(predictor.serving),
                "platform": "coverset",
                "inputs": _inputs(layout),
                "outputs": outputs,
                "parameters": axes(revision, layout),
            }
        )

    return routes


def _shown(name: str, datatype: str, row_shape: tuple[int, ...] = ()) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": [-1, *row_shape]}


def _inputs(layout: Layout) -> list[dict[str, Any]]:
    """Lists the inputs that are required."""
    row_shape = (layout.width,) if layout.classes else ()
    outputs = [
        _shown(name, "BYTES" if layout.has_offers else "FP64", row_shape) for name in layout.score.reads
    ]
    others = {"group": "BYTES", "weight": "FP64"}
    return outputs + [_shown(name, kind) for name, kind in others.items() if name in layout.procedure.needs]
