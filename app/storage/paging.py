"""Paging through lists, newest first. A cursor is the last key seen, so new records cannot shift a page."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from app.errors import Refusal, invalid_field
from app.storage.record_keys import format_id, parse_id

T = TypeVar("T")

MAX_PAGE_NUMBERS = 2_000_000


class Page(TypedDict, Generic[T]):
    items: list[T]
    next: str | None


class Paging(BaseModel):
    model_config = ConfigDict(frozen=True)

    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    cursor: str | None = Field(None, description="The `next` of the page before.")

    def position(self) -> int | None:
        if self.cursor is None:
            return None
        position = parse_id("at", self.cursor)
        if position is None:
            raise bad_cursor()
        return position


def rows_per_page(limit: int, width: int) -> int:
    """Very wide rows come in shorter pages, which bounds the size of a reply."""
    return min(limit, max(1, MAX_PAGE_NUMBERS // width))


def bad_cursor() -> Refusal:
    return invalid_field("cursor", "is not a cursor of this list; send the `next` of the page before")


def cursor_at(position: int) -> str:
    return format_id("at", position)


def page(
    connection: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    order: sa.Column[int],
    paging: Paging,
    view: Callable[[sa.Row[Any]], T],
) -> Page[T]:
    if (position := paging.position()) is not None:
        query = query.where(order < sa.literal(position, sa.BigInteger))
    rows = connection.execute(query.order_by(order.desc()).limit(paging.limit + 1)).all()
    shown = rows[: paging.limit]
    more = len(rows) > len(shown)
    return {
        "items": [view(row) for row in shown],
        "next": cursor_at(shown[-1]._mapping[order]) if more else None,
    }
