"""The interface that every format's reader provides, with the limits and the errors that they share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal, Protocol

import pyarrow as pa

from app.errors import Fault, Limit, Refusal, invalid, quote

Block = dict[int, Any]
"""Arrow arrays of equal length, by the position of their column."""


@dataclass(frozen=True)
class FileLimits:
    expanded_bytes: Limit
    rows: Limit
    classes: Limit

    @cached_property
    def columns(self) -> Limit:
        """The limit on columns allows one for each class, and a thousand others."""
        return self.classes._replace(value=self.classes.value + 1000, what="columns")


@dataclass(frozen=True)
class Hints:
    """Hints help to find a text file's header and decimal mark, which the file itself does not state."""

    is_column: Callable[[str], bool]
    """Whether a cell names a column that is being looked for, which tells a header from a title."""
    is_class: Callable[[str], bool]
    """Whether a cell names a class. A header may do so, but so may a row of data."""
    decimal: Literal[".", ","] | None = None


class Table(ABC):
    names: list[str]
    header_line: int | None = None
    decimal: str | None = None
    """The decimal mark that a text file's numbers turned out to have."""

    @abstractmethod
    def read(self, wanted: Sequence[int], numeric: Collection[int]) -> tuple[int, Iterator[Block]]:
        """Returns the number of rows and the wanted columns. Limits are checked before memory is spent."""

    def peek(self, wanted: Sequence[int]) -> Block:
        """Reads the first block of some columns to improve a message. It is empty if they cannot be read."""
        with suppress(Refusal):
            return next(self.read(wanted, ())[1], {}) if wanted else {}
        return {}

    def is_untyped(self, column: int) -> bool:
        """Whether the column's texts may stand for numbers or booleans. Ask once its block has been read."""
        return False

    def keep_as_json(self, column: int) -> bool:
        """Asks that a column's cells come as JSON text, with strings in quotes. Returns whether they will."""
        return False

    def row_lines(self) -> Iterator[int]:
        """Yields the line on which each row starts, from 1. Only text files have lines."""
        return iter(())

    def lines(self, rows: Collection[int]) -> dict[int, int]:
        """Returns the line of each of these rows, found in one pass."""
        lines = islice(self.row_lines(), max(rows, default=-1) + 1)
        return {row: line for row, line in enumerate(lines) if row in rows}

    def line(self, row: int) -> int | None:
        return self.lines({row}).get(row)

    def check_names(self, limits: FileLimits) -> None:
        limits.columns.check(len(self.names))
        for name, count in Counter(self.names).items():
            if name and count > 1:
                raise file_fault("appears more than once; keep one of them", self.header_line, name)


class Source(Protocol):
    """A file, or anything else that can be read as one."""

    def open(self, limits: FileLimits, hints: Hints, only_field: str | None = None) -> Table: ...


def file_fault(message: str, line: int | None = None, column: str | None = None) -> Refusal:
    return invalid([Fault(("file",), message, line=line, column=column)])


@contextmanager
def reading(what: str, *errors: type[Exception]) -> Iterator[None]:
    """Turns a parser's failure into a refusal."""
    try:
        yield
    except (pa.ArrowException, OSError, EOFError, ValueError, *errors) as error:
        raise Refusal(
            "unreadable_body",
            f"The file is not valid {what}; it may be cut short or damaged: {quote(str(error))}.",
        ) from None
