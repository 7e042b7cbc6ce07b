"""Sends many rows as several requests, so that each row is recorded once."""

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from coverset_client.errors import CoversetError, Refusal, TooLarge, row_of
from coverset_client.rows import Rows

T = TypeVar("T")

# These suit the service's default limits. Under lower ones, pieces shrink by themselves.
MOST_ITEMS = 10_000
MOST_OUTCOMES = 1_000_000
MOST_VALUES = 1 << 20


async def in_pieces(
    count: int, step: int, key: str, send: Callable[[slice, str], Awaitable[T]]
) -> AsyncIterator[T]:
    """Sends `count` rows in order, at most `step` at a time. `send` takes some rows and their key.

    A piece's key names only its first row. So a repeat that cuts the rows otherwise is refused, and is not
    recorded again. It then halves the piece, as the first run did, until it meets the one that was stored.
    """
    start = 0
    while start < count:
        rows = slice(start, min(start + step, count))
        try:
            result = await send(rows, f"{key}.{start}")
        except CoversetError as error:
            is_reused = isinstance(error, Refusal) and error.code == "idempotency_key_reused"
            if (isinstance(error, TooLarge) or is_reused) and rows.stop - start > 1:
                step = (rows.stop - start + 1) // 2
                continue
            error.rows_done = start
            raise
        yield result
        start = rows.stop


async def send_rows(
    rows: Rows, step: int, key: str | None, send: Callable[[Rows, str], Awaitable[T]]
) -> list[T]:
    """As `in_pieces`. A failure says where the bad values lie among all rows, and how to go on."""
    key = key or uuid.uuid4().hex
    try:
        return [each async for each in in_pieces(len(rows), step, key, lambda some, k: send(rows[some], k))]
    except CoversetError as error:
        error.idempotency_key = key
        locate(error, rows)
        if error.rows_done or error.may_be_stored:
            error.add_note(
                f"At least {error.rows_done:,} of the {len(rows):,} rows are recorded. To go on without "
                f"recording any twice, repeat the call with idempotency_key={key!r}."
            )
        raise


def locate(error: CoversetError, rows: Rows) -> None:
    """Names each bad value by its index in the caller's arrays. In a file it keeps its line."""

    def place(fault: dict[str, Any]) -> str:
        line = fault.pop("line", None)
        if row_of(fault) is None:
            return f"Row {error.rows_done + line - 1}"
        fault["loc"][1] += error.rows_done
        return f"{fault.get('column') or [*fault['loc'][2:], 'row'][0]}[{fault['loc'][1]}]"

    if isinstance(error, Refusal) and not rows.path:
        error.locate(place)
