"""The calls that calibrate, publish and predict."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from coverset_client import pieces
from coverset_client.answers import Answers, collector_paused
from coverset_client.connection import Connection, as_json, content_of, path_to
from coverset_client.errors import Refusal, warn_of
from coverset_client.records import Named, Record, id_of
from coverset_client.rows import EXAMPLES, ITEMS, OUTCOMES, Rows
from coverset_client.twins import call, listing

Score = str | Mapping[str, Any]
"""A score's name, or its `name` with its parameters."""
# Up to this many values, a plain JSON request is answered sooner than a binary one.
FEW_VALUES = {"items": 3000, "outcomes": 200}


def _if_match(etag: str | None) -> dict[str, str]:
    return {} if etag is None else {"If-Match": etag}


def _warned(record: Record) -> Record:
    warn_of(record)
    return record


class Modelling(Connection):
    async def _upload(self, path: str, data: Any, fields: dict[str, Any], **options: Any) -> Record:
        rows = Rows.of(data, fields, EXAMPLES)
        rows.options |= options
        try:
            return _warned(await self._record("POST", path, **rows.as_form()))
        except Refusal as refusal:
            pieces.locate(refusal, rows)
            raise

    @call
    async def calibrate(
        self, /, data: Any = None, *, model_version: str, score: Score, alpha: float, **fields: Any
    ) -> Record:
        """Stores a calibration from a model's outputs on held-out data. It serves nothing until published.

        Pass the examples as arrays (`probabilities=`, `prediction=`, `label=`, `group=` and so on), or as
        `data`: a frame, a list of dictionaries, or a file's path. Other keywords, such as `classes` or
        `confidence`, are the calibration's fields in the API.
        """
        options = {"model_version": model_version, "score": score, "alpha": alpha}
        return await self._upload("/v1/calibrations", data, fields, **options)

    @call
    async def calibrate_from(self, /, calibration: Named, **changes: Any) -> Record:
        """Makes a calibration from another's examples, with some fields changed. None removes an option."""
        body = {"from": id_of(calibration), **changes}
        return _warned(await self._record("POST", "/v1/calibrations", body))

    @call
    async def recalibrate(self, /, predictor: str, **fields: Any) -> Record:
        """Makes a calibration from a predictor's labelled predictions, such as those `since` a time."""
        return _warned(await self._record("POST", path_to("predictors", predictor, "/recalibrate"), fields))

    @call
    async def compare(
        self, /, data: Any = None, *, model_version: str, scores: Sequence[Score], alpha: float, **fields: Any
    ) -> Record:
        """Compares scores on development data, which is passed as to `calibrate` and needs an `id`."""
        options = {"model_version": model_version, "scores": scores, "alpha": alpha}
        return await self._upload("/v1/comparisons", data, fields, **options)

    @call
    async def backtest(
        self, /, data: Any = None, *, model_version: str, score: Score, alpha: float, **fields: Any
    ) -> Record:
        """Tries a fixed and an adaptive threshold on rows in time order, after the first `calibrate_on`."""
        options = {"model_version": model_version, "score": score, "alpha": alpha}
        return await self._upload("/v1/backtests", data, fields, **options)

    @call
    async def plan(self, /, alpha: float, **fields: Any) -> Record:
        """Says how many examples a `tolerance` needs, or what `n` of them give."""
        return await self._get("/v1/plan", alpha=alpha, **fields)

    @call
    async def lab_errors(self, p: float, n: int) -> Record:
        """Gives the distribution of the number of errors among n answers that each err with chance p."""
        return await self._get("/v1/lab/errors", p=p, n=n)

    @call
    async def split(self, units: Any, fractions: Mapping[str, float], seed: int = 0) -> list[str]:
        """Gives each row the name of one of the `fractions`, the same for all rows of a unit."""
        body = {"units": units, "fractions": fractions, "seed": seed}
        return list((await self._record("POST", "/v1/splits", body)).assignments)

    @call
    async def calibration(self, calibration: Named) -> Record:
        return await self._get(path_to("calibrations", calibration))

    @listing
    def calibrations(self, /, **filters: Any) -> AsyncIterator[Record]:
        return self._pages("/v1/calibrations", filters)

    @listing
    def examples(self, calibration: Named) -> AsyncIterator[Record]:
        return self._pages(path_to("calibrations", calibration, "/examples"), {})

    @listing
    def calibration_slices(self, calibration: Named, by: str) -> AsyncIterator[Record]:
        """Gives the coverage of every "group" or "class"."""
        return self._pages(path_to("calibrations", calibration, "/slices"), {"by": by})

    @call
    async def tradeoff(self, calibration: Named) -> Record:
        """Gives the share of answers that can be accepted, against the bound on their error."""
        return await self._get(path_to("calibrations", calibration, "/tradeoff"))

    @call
    async def comparison(self, comparison: Named) -> Record:
        return await self._get(path_to("comparisons", comparison))

    @listing
    def comparisons(self, /, **filters: Any) -> AsyncIterator[Record]:
        return self._pages("/v1/comparisons", filters)

    @call
    async def publish(
        self,
        /,
        predictor: str,
        calibration: Named,
        *,
        dry_run: bool = False,
        if_match: str | None = None,
        **fields: Any,
    ) -> Record:
        """Puts a calibration into service under a name, with fields such as `policy` and `adapt`.

        A dry run only says what would change. `if_match` is the `etag` of the predictor as it was read.
        """
        body, query = {"calibration_id": id_of(calibration), **fields}, {"dry_run": dry_run}
        path, headers = path_to("predictors", predictor), _if_match(if_match)
        return _warned(await self._record("PUT", path, body, query=query, headers=headers))

    @call
    async def retire(
        self, predictor: str, model_version: str | None = None, *, if_match: str | None = None
    ) -> None:
        """Stops serving one of a predictor's models, or all. Publishing revives a model."""
        path, query = path_to("predictors", predictor), {"model_version": model_version}
        await self._send("DELETE", path, query=query, headers=_if_match(if_match))

    @call
    async def predictor(self, predictor: str) -> Record:
        return await self._get(path_to("predictors", predictor))

    @listing
    def predictors(self) -> AsyncIterator[Record]:
        return self._pages("/v1/predictors", {})

    @listing
    def revisions(self, predictor: str) -> AsyncIterator[Record]:
        return self._pages(path_to("predictors", predictor, "/revisions"), {})

    @call
    async def predict(
        self,
        /,
        predictor: str,
        data: Any = None,
        *,
        model_version: str,
        p_values: bool = False,
        idempotency_key: str | None = None,
        **fields: Any,
    ) -> Answers:
        """Gives a recorded set or interval for each row, however many there are.

        Pass the rows as to `calibrate`, without labels; `id`, `unit` and `metadata` go into the records.
        A call that is repeated with the same `idempotency_key` records no row twice.
        """
        path, rows = path_to("predictors", predictor, "/predict"), Rows.of(data, fields, ITEMS)
        rows.options |= {"model_version": model_version, "include": ["classes", *["p_values"] * p_values]}

        async def send(piece: Rows, key: str) -> Answers:
            reply = await self._send("POST", path, idempotency_key=key, **_body(piece, "items"))
            with collector_paused():
                return Answers._of_reply(content_of(reply))

        step = max(1, min(pieces.MOST_ITEMS, pieces.MOST_VALUES // rows.width))
        return Answers._join(await pieces.send_rows(rows, step, idempotency_key, send))

    @call
    async def send_outcomes(
        self, /, predictor: str, data: Any = None, *, idempotency_key: str | None = None, **fields: Any
    ) -> Record:
        """Records true labels: `label=` with `item_id=` or `prediction_id=`, or a table of those columns.

        The result counts the labels that were `recorded` and, under `on_unknown="skip"`, those `skipped`.
        """
        path = path_to("predictors", predictor, "/outcomes")

        async def send(piece: Rows, key: str) -> Record:
            return await self._record("POST", path, idempotency_key=key, **_body(piece, "outcomes"))

        rows = Rows.of(data, fields, OUTCOMES)
        parts = await pieces.send_rows(rows, pieces.MOST_OUTCOMES, idempotency_key, send)
        return Record({name: sum(part.get(name, 0) for part in parts) for name in ("recorded", "skipped")})


def _body(rows: Rows, noun: str) -> dict[str, Any]:
    """Gives httpx's arguments. A few rows go as JSON, which shares a commit with other callers' requests."""
    is_small = len(rows) * rows.width <= FEW_VALUES[noun] and rows.suit_json()
    return as_json(rows.options | {noun: rows.as_objects()}) if is_small else rows.as_form()
