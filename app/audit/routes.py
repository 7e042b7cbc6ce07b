"""The routes that search, export, read and replay predictions, and the one that gives a checkpoint."""

from collections.abc import AsyncIterator, Iterator
from itertools import chain
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from app.access.authentication import Auditor, needs
from app.access.callers import Caller
from app.audit.search.days import Day, DayQuery, find_days
from app.audit.search.export import WRITERS
from app.audit.search.schemas import ExportQuery, PredictionQuery, PredictionRecord, Replay
from app.audit.search.service import Audit
from app.storage.chain import Checkpoint, checkpoint
from app.storage.engine import Database
from app.storage.paging import Page
from app.web.routing import new_router, reply


async def _in_turns(pieces: Iterator[bytes], turns: CapacityLimiter) -> AsyncIterator[bytes]:
    while (piece := await to_thread.run_sync(next, pieces, None, limiter=turns)) is not None:
        yield piece


def router(audit: Audit, database: Database, any_auditor: Any) -> APIRouter:
    """`any_auditor` guards the export, which a browser downloads with its session in place of a key."""
    routes = new_router("Audit")
    # Exports take turns page by page. Side by side they would be no quicker, and would starve predictions.
    turns = CapacityLimiter(1)

    @routes.get("/v1/predictions", response_model=Page[PredictionRecord])
    def list_predictions(caller: Auditor, query: Annotated[PredictionQuery, Query()]) -> Response:
        return reply(audit.find(caller, query))

    @routes.get(
        "/v1/predictions/export",
        response_class=StreamingResponse,
        responses={200: {"content": {writer.media_type: {} for writer in WRITERS.values()}}},
    )
    async def export_predictions(
        caller: Annotated[Caller, any_auditor], query: Annotated[ExportQuery, Query()]
    ) -> Response:
        """Every match, newest first. A failure midway breaks the connection, so a short file cannot pass."""
        pages, writer = audit.export(caller, query), WRITERS[query.format]
        # The first page is read now, while a refusal can still be sent.
        first = await to_thread.run_sync(next, pages, limiter=turns)
        headers = {"Content-Disposition": f'attachment; filename="predictions.{query.format}"'}
        pieces = _in_turns(writer.write(chain([first], pages)), turns)
        return StreamingResponse(pieces, 200, headers, writer.media_type)

    @routes.get("/v1/predictions/days", response_model=Page[Day])
    def list_prediction_days(caller: Auditor, query: Annotated[DayQuery, Query()]) -> Response:
        """The days that have predictions. A day's `version` changes whenever its export would."""
        return reply(find_days(database, caller, query))

    @routes.get("/v1/predictions/{id}", response_model=PredictionRecord)
    def get_prediction(caller: Auditor, id: str) -> Response:
        """The answer, with all that is needed to work it out by hand."""
        return reply(audit.get(caller, id))

    @routes.get("/v1/predictions/{id}/replay", response_model=Replay)
    def replay_prediction(caller: Auditor, id: str) -> Response:
        """Computes the threshold, the set and the action again from the stored scores and input."""
        return reply(audit.replay(caller, id))

    @routes.get("/v1/audit/checkpoint", response_model=Checkpoint, dependencies=[needs("audit")])
    def get_checkpoint() -> Response:
        """Keep it where the database's owner cannot change it, for `coverset verify --checkpoint`."""
        return reply(checkpoint(database))

    return routes
