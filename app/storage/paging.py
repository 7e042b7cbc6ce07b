"""Paging through lists, newest first. A cursor is the last key seen, so new records cannot shift a page."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from app.errors import Refusal, invalid_field
from app.storage.engine import Database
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
    database: Database,
    query: sa.Select[*tuple[Any, ...]],
    order: sa.ColumnElement[int],
    paging: Paging,
    view: Callable[[sa.Row[Any]], T],
) -> Page[T]:
    if (position := paging.position()) is not None:
        query = query.where(order < sa.literal(position, sa.BigInteger))
    with database.read() as connection:  # A view that reads more sees the same snapshot.
        rows = connection.execute(query.order_by(order.desc()).limit(paging.limit + 1)).all()
        items = [view(row) for row in rows[: paging.limit]]
    last = rows[len(items) - 1] if len(rows) > len(items) else None
    return {"items": items, "next": cursor_at(last._mapping[order]) if last else None}
