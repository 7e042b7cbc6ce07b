"""The fields of a request that say how to read its file."""

from collections.abc import Collection
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from app.errors import quote
from app.inputs.classes import Classes
from app.inputs.fields import Fields
from app.inputs.files.names import ALIASES, class_in
from app.inputs.files.table import Hints
from app.inputs.spelling import plain

MAX_MAPPED_FIELDS = 100

Mapped = str | list[str] | dict[str, str] | None


def names_in(mapped: Mapped) -> list[str]:
    if isinstance(mapped, str):
        return [mapped]
    return list(mapped.values() if isinstance(mapped, dict) else mapped or ())


class FileOptions(Fields):
    columns: Annotated[
        dict[str, Mapped],
        Field(
            description='The column for a field that has another name: {"label": "species"}. For one column '
            "a class, a list in the order of `classes`, or an object by class. Null ignores a field's column."
        ),
    ] = {}  # noqa: RUF012
    decimal: Literal[".", ","] | None = Field(None, description="A CSV's decimal mark, where it is in doubt.")

    @field_validator("columns", mode="before")
    @classmethod
    def _fail_fast(cls, columns: Any) -> Any:
        """Pydantic would report each wrong entry, and there may be hundreds of thousands."""
        if isinstance(columns, dict):
            if len(columns) > MAX_MAPPED_FIELDS:
                raise ValueError("has more entries than there are fields")
            for field, mapped in columns.items():
                if isinstance(mapped, list | dict) and set(map(type, names_in(mapped))) - {str}:
                    raise ValueError(f"must name the columns for {quote(field)} as strings")
        return columns

    def hints(self, fields: Collection[str], classes: Classes | None = None) -> Hints:
        aliases = [alias for field in fields for alias in ALIASES.get(field, ())]
        mapped = [name for value in self.columns.values() for name in names_in(value)]
        # These sets are built on first use: only text files need them, and there may be thousands of classes.
        known = cache(lambda: set(map(plain, [*fields, *aliases, *mapped])))
        class_names = cache(lambda: set(map(plain, classes.texts if classes else ())))
        outputs = [field for field in fields if field != "label"]
        return Hints(
            lambda cell: plain(cell) in known() or any(class_in(cell, field) for field in outputs),
            lambda cell: plain(cell) in class_names(),
            self.decimal,
        )
