"""A window of time: since ≤ a prediction's created_at < until."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from app.db.keys import MAX_KEY, key_at

Moment = Annotated[
    datetime,
    Field(strict=False, description="RFC 3339. A date, or a time without a zone, is read as UTC."),
    AfterValidator(lambda moment: moment if moment.tzinfo else moment.replace(tzinfo=UTC)),
]


class Window(BaseModel):
    since: Moment | None = None
    until: Moment | None = None

    @property
    def keys(self) -> range:
        return range(key_at(self.since) if self.since else 0, key_at(self.until) if self.until else MAX_KEY)
