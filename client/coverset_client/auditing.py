"""The calls that watch a predictor, decide its reviews and read its records."""

import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from coverset_client.connection import Connection, path_to
from coverset_client.records import Named, Record
from coverset_client.twins import call, listing


class Auditing(Connection):
    @call
    async def report(self, /, predictor: str, **filters: Any) -> Record:
        """Gives the observed coverage and the drift test. Filters include `since` and `model_version`."""
        return await self._get(path_to("predictors", predictor, "/report"), **filters)

    @listing
    def report_slices(self, /, predictor: str, by: str, **filters: Any) -> AsyncIterator[Record]:
        """Gives the observed coverage of every "group" or "class"."""
        return self._pages(path_to("predictors", predictor, "/report/slices"), {"by": by, **filters})

    @listing
    def adjustments(self, /, predictor: str, **filters: Any) -> AsyncIterator[Record]:
        """Gives what outcomes did to an adaptive predictor's thresholds."""
        return self._pages(path_to("predictors", predictor, "/adjustments"), filters)

    @call
    async def alarm(self, alarm: Named) -> Record:
        return await self._get(path_to("alarms", alarm))

    @listing
    def alarms(self, /, **filters: Any) -> AsyncIterator[Record]:
        return self._pages("/v1/alarms", filters)

    @call
    async def acknowledge(self, alarm: Named, note: str | None = None) -> Record:
        """Closes an alarm for good."""
        return await self._record("POST", path_to("alarms", alarm, "/acknowledge"), {"note": note})

    @listing
    def reviews(self, /, **filters: Any) -> AsyncIterator[Record]:
        """Gives the review queue, such as the part with `status="open"`."""
        return self._pages("/v1/reviews", filters)

    @call
    async def decide(self, /, prediction: Named, label: Any, **fields: Any) -> Record:
        """Decides a review for good, with an optional `note`."""
        return await self._record("POST", path_to("reviews", prediction), {"label": label, **fields})

    @call
    async def prediction(self, prediction: Named) -> Record:
        return await self._get(path_to("predictions", prediction))

    @listing
    def predictions(self, /, **filters: Any) -> AsyncIterator[Record]:
        """Searches the records, newest first, such as by `predictor`, `item_id`, `action` or `since`."""
        return self._pages("/v1/predictions", filters)

    @listing
    def prediction_days(self, predictor: str | None = None) -> AsyncIterator[Record]:
        """Gives each day that has predictions, with a `version` that changes whenever its export would."""
        return self._pages("/v1/predictions/days", {"predictor": predictor})

    @call
    async def replay(self, prediction: Named) -> Record:
        """Works an answer out again from its record, and says whether it `matches`."""
        return await self._get(path_to("predictions", prediction, "/replay"))

    @call
    async def export(self, /, to: str | os.PathLike[str], **filters: Any) -> Path:
        """Saves the records that match, as .parquet, .csv or .jsonl. The file appears once it is whole."""
        path = Path(to)
        unfinished, query = (
            path.with_name(f".{path.name}.part"),
            {"format": path.suffix[1:].lower(), **filters},
        )
        try:
            await self._send("GET", "/v1/predictions/export", query=query, save_to=unfinished)
            return unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)

    @call
    async def checkpoint(self) -> Record:
        """Gives a hash that commits to every record so far. Keep it away from the database's owner."""
        return await self._get("/v1/audit/checkpoint")
