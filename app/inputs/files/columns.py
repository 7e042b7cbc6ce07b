"""Which column holds which field."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from app.errors import Refusal, invalid_field, listing, quote, quote_all
from app.inputs.classes import Classes
from app.inputs.fields import Fields
from app.inputs.files.table import Hints, Table, file_fault

_PREFIXED = {
    "probabilities": re.compile(r"(p|prob|proba|probability)[_ ](.+)", re.IGNORECASE | re.DOTALL),
    "scores": re.compile(r"(s|score)[_ ](.+)", re.IGNORECASE | re.DOTALL),
}
# What pandas and R call the row numbers that they add.
_INDEX = re.compile(r"|Unnamed: 0|__index_level_\d+__|\.\.\.1")

MAX_MAPPED_FIELDS = 100

Mapped = str | list[str] | dict[str, str]


def _plain(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


class FileOptions(Fields):
    columns: Annotated[
        dict[str, Mapped],
        Field(
            description='The column for a field that has another name: {"label": "y_true"}. For one column '
            "a class, a list in the order of `classes`, or an object by class."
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
                if isinstance(mapped, list | dict) and set(map(type, _names(mapped))) - {str}:
                    raise ValueError(f"must name the columns for {quote(field)} as strings")
        return columns

    def hints(self, fields: Collection[str], classes: Classes | None = None) -> Hints:
        mapped = [name for value in self.columns.values() for name in _names(value)]
        # Only text files ask, and there may be thousands of classes.
        known = cache(lambda: set(map(_plain, [*fields, *mapped, *(classes.texts if classes else ())])))
        prefixes = [pattern for field, pattern in _PREFIXED.items() if field in fields]
        return Hints(
            lambda cell: _plain(cell) in known() or any(p.fullmatch(cell.strip()) for p in prefixes),
            self.decimal,
        )


def _names(mapped: Mapped) -> list[str]:
    return (
        [mapped] if isinstance(mapped, str) else list(mapped.values() if isinstance(mapped, dict) else mapped)
    )


class Columns:
    """Hands out a table's columns, each to one field."""

    def __init__(self, table: Table, mapping: dict[str, Mapped], fields: Collection[str]) -> None:
        """`fields` are all that the rows of this kind of request can have."""
        self._table, self._mapping, self._fields = table, mapping, fields
        self._exact = {name: i for i, name in enumerate(table.names)}
        self._by_plain_name = defaultdict(list)
        for i, name in enumerate(table.names):
            self._by_plain_name[_plain(name)].append(i)
        self._used: set[int] = set()
        if unknown := [field for field in mapping if field not in fields]:
            raise invalid_field(
                "columns", f"{quote(unknown[0])} is not a field; these are: {', '.join(fields)}"
            )
        self._reserved = {self._named(name) for value in mapping.values() for name in _names(value)}

    def find(self, field: str) -> int | None:
        if field in self._mapping:
            if not isinstance(name := self._mapping[field], str):
                raise invalid_field("columns", f"must give one column for {quote(field)}")
            return self._take(self._named(name))
        found = [i for i in self._by_plain_name.get(field, ()) if i not in self._reserved]
        return self._take(self._only(found)) if found else None

    def require(self, field: str) -> int:
        found = self.find(field)
        if found is None:
            raise self.missing(field)
        return found

    def per_class(self, field: str, classes: Classes | None) -> int | dict[str, int]:
        """The one column that holds a field for all classes, or a column for each class's name."""
        mapped = self._mapping.get(field)
        if isinstance(mapped, list):
            if classes is None or not classes.declared or len(mapped) != len(classes):
                raise invalid_field("columns", f"a list for {field} needs `classes`, and one column for each")
            mapped = dict(zip(classes.texts, mapped, strict=True))
        if isinstance(mapped, dict) and mapped:
            found = {name: self._named(column) for name, column in mapped.items()}
            # Each class gets a copy of its column, so a short file could make a matrix of any size.
            if len(found) > 2 * len(set(found.values())):
                raise invalid_field(
                    "columns", f"repeats columns for most of the {field}; give each class its own"
                )
        elif (single := self.find(field)) is not None:
            return single
        else:
            found = self._by_class_name(field, classes)
        return {name: self._take(column) for name, column in found.items()}

    def _by_class_name(self, field: str, classes: Classes | None) -> dict[str, int]:
        families: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for i, name in enumerate(self._table.names):
            if i not in self._reserved and _plain(name) not in self._fields:
                if match := _PREFIXED[field].fullmatch(name.strip()):
                    families[match[1].lower()].append((match[2], i))
                if classes:
                    families[""].append((name.strip(), i))
        found = {prefix: self._match(family, classes) for prefix, family in families.items()}
        whole = {
            prefix: them for prefix, them in found.items() if len(them) >= (len(classes) if classes else 2)
        }
        if len(prefixed := [prefix for prefix in whole if prefix]) > 1:
            raise self._fault(f"has both {prefixed[0]}_ and {prefixed[1]}_ columns; choose with `columns`")
        if whole:
            return whole[max(whole)]
        best = max(found.values(), key=len, default={})
        absent = [name for name in classes.texts if name not in best] if classes and best else []
        raise self.missing(field, f" of {quote_all(absent)}" if absent else "")

    def _match(self, family: Sequence[tuple[str, int]], classes: Classes | None) -> dict[str, int]:
        loosely = defaultdict(list)
        for text in classes.texts if classes else ():
            loosely[_plain(text)].append(text)
        found = defaultdict(list)
        for name, column in family:
            if classes is None:
                found[name].append(column)
            elif (position := classes.find(name)) is not None:
                found[classes.texts[position]].append(column)
            elif len(alike := loosely[_plain(name)]) == 1:
                found[alike[0]].append(column)
        return {name: self._only(columns) for name, columns in found.items()}

    def missing(self, field: str, which: str = "") -> Refusal:
        example = f'Rename one, or map it with the field columns={{"{field}": "its name"}}'
        if field in _PREFIXED:
            example = (
                f"Send one column for each class, named like {field[0]}_cat, or map them with the field "
                f'columns={{"{field}": {{"cat": "its name", ...}}}}; one name maps a column of lists, or '
                "the second of two classes"
            )
        return self._fault(f"has no column for the {field}{which}. {self._found()} {example}")

    def ignored(self) -> list[str]:
        names = enumerate(self._table.names)
        return [name for i, name in names if i not in self._used and not _INDEX.fullmatch(name)]

    def _named(self, name: str) -> int:
        if name in self._exact:
            return self._exact[name]
        if found := self._by_plain_name.get(_plain(name)):
            return self._only(found)
        raise self._fault(f"has no column {quote(name)}, which `columns` names. {self._found()}")

    def _only(self, found: Sequence[int]) -> int:
        if len(found) > 1:
            first, second = (self._table.names[i] for i in found[:2])
            raise self._fault(f"means the same as the column {quote(first)}; keep one of them", second)
        return found[0]

    def _take(self, column: int) -> int:
        self._used.add(column)
        return column

    def _found(self) -> str:
        return f"Its columns are {listing(self._table.names, quote, 40) or 'none'}."

    def _fault(self, message: str, column: str | None = None) -> Refusal:
        return file_fault(message, self._table.header_line, column)
