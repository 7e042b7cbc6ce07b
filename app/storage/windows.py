"""A window of time: since ≤ a prediction's created_at < until."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from app.storage.record_keys import MAX_KEY, key_at


def read_moment(text: Any) -> datetime:
    try:
        # Not Pydantic's own parser, which would take "2099" for a count of seconds.
        moment = datetime.fromisoformat(text.upper())
    except (ValueError, AttributeError):
        raise ValueError("must be a time such as 2027-01-31T09:00:00Z; in a URL, write + as %2B") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[
    datetime,
    BeforeValidator(read_moment),
    Field(description="RFC 3339. A date, or a time without a zone, is read as UTC."),
]


class Window(BaseModel):
    since: Moment | None = None
    until: Moment | None = None

    @property
    def keys(self) -> range:
        return range(key_at(self.since) if self.since else 0, key_at(self.until) if self.until else MAX_KEY)
