"""Finds a field's column, or its column for each class, by name."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from app.errors import Refusal, invalid_field, listing, quote
from app.inputs.classes import Classes
from app.inputs.files import names
from app.inputs.files.options import Mapped, names_in
from app.inputs.files.table import Block, Table, file_fault
from app.inputs.spelling import plain

PEEKED_COLUMNS = 40
ByClass = dict[str, int]
"""Columns by the name of their class."""


class Columns:
    """Hands out a table's columns, each to one field."""

    def __init__(self, table: Table, mapping: dict[str, Mapped], fields: Collection[str]) -> None:
        """`fields` are all that the rows of this kind of request can have."""
        self.table, self.mapping, self._fields = table, mapping, fields
        self.inferred: dict[str, str] = {}
        """The columns that were taken for a field although they have another name."""
        self._exact = {name: i for i, name in enumerate(table.names)}
        self._by_plain_name = defaultdict(list)
        for i, name in enumerate(table.names):
            self._by_plain_name[plain(name)].append(i)
        if unknown := [field for field in mapping if field not in fields]:
            raise invalid_field(
                "columns", f"{quote(unknown[0])} is not a field; these are: {', '.join(fields)}"
            )
        self._reserved = {self._named(name) for value in mapping.values() for name in names_in(value)}
        self._used = {i for field in mapping if mapping[field] is None for i in self._free_as(field)}

    def find(self, field: str) -> int | None:
        """Takes the column that is mapped to the field, or that has its name."""
        if field in self.mapping:
            if not isinstance(name := self.mapping[field], str | None):
                raise invalid_field("columns", f"must give one column for {quote(field)}")
            return None if name is None else self.take(self._named(name))
        found = self._free_as(field)
        return self.take(self._only(found)) if found else None

    def infer(self, field: str) -> int | None:
        """Takes the column that has an alias of the field, and refuses if two could be meant."""
        found = [] if field in self.mapping else self._free_as(*names.ALIASES.get(field, ()))
        if not found:
            return None
        if field in ("label", "prediction"):
            found += self._free_as(*names.SYNONYMS[field])
        if len(found) > 1:
            first, second = (self.table.names[i] for i in found[:2])
            raise self.fault(
                f"has both {quote(first)} and {quote(second)}, and either could hold the {field}. Choose "
                f'one, as with the field columns={{"{field}": "{first}"}}'
            )
        self.inferred[field] = self.table.names[found[0]]
        return self.take(found[0])

    def find_or_infer(self, field: str) -> int | None:
        found = self.find(field)
        return self.infer(field) if found is None else found

    def mapped_by_class(self, field: str, classes: Classes | None) -> ByClass:
        """Takes the columns that `columns` maps to the field's classes; empty if it has no list or object."""
        mapped = self.mapping.get(field)
        if isinstance(mapped, list):
            mapped = self._in_order(field, mapped, classes)
        if not isinstance(mapped, dict):
            return {}
        found = {name: self.take(self._named(column)) for name, column in mapped.items()}
        # Each class gets a copy of its column, so a short file could make a matrix of any size.
        if len(found) > 2 * len(set(found.values())):
            raise invalid_field(
                "columns", f"repeats columns for most of the {field}; give each class its own"
            )
        return found

    def _in_order(self, field: str, mapped: list[str], classes: Classes | None) -> dict[str, str]:
        if classes is None or not classes.declared or len(mapped) != len(classes):
            raise invalid_field(
                "columns", f"has a list for {field}, which needs `classes`, and a column for each"
            )
        places = [classes.find_in_header(names.class_in(column, field) or column) for column in mapped]
        # Columns that are numbered from 1, for classes from 0, name some classes only by coincidence.
        for place, named in enumerate(places if None not in places else ()):
            if named != place:
                raise invalid_field(
                    "columns",
                    f"lists {quote(mapped[place])} for the class {quote(classes.names[place])}, but that "
                    "column is named for another. List them in the order of `classes`, or map each by name",
                )
        return dict(zip(classes.texts, mapped, strict=True))

    def families(self, pattern: re.Pattern[str] | None, classes: Classes | None) -> dict[str, ByClass]:
        """Groups the free columns that match a pattern by prefix. None matches those named as classes."""
        members: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for i, name in enumerate(self.table.names):
            if i in self._reserved or i in self._used or plain(name) in self._fields:
                continue
            if pattern is None and classes:
                members[""].append((name.strip(), i))
            elif pattern and (match := pattern.fullmatch(name.strip())):
                members[match[1].lower()].append((match[2], i))
        return {prefix: self._by_class(family, classes) for prefix, family in members.items()}

    def whole_family(self, pattern: re.Pattern[str] | None, classes: Classes | None) -> ByClass:
        """Takes the family that has a column for every class; empty if there is none."""
        needed = len(classes) if classes else 2
        whole = {
            prefix: them for prefix, them in self.families(pattern, classes).items() if len(them) >= needed
        }
        if len(whole) > 1:
            first, second, *_ = whole
            raise self.fault(f"has both {first}_ and {second}_ columns; choose with `columns`")
        return {name: self.take(column) for family in whole.values() for name, column in family.items()}

    def _by_class(self, family: Sequence[tuple[str, int]], classes: Classes | None) -> ByClass:
        found = defaultdict(list)
        for name, column in family:
            if classes is None:
                found[name].append(column)
            elif (position := classes.find_in_header(name)) is not None:
                found[classes.texts[position]].append(column)
        return {name: self._only(columns) for name, columns in found.items()}

    def unused(self) -> list[int]:
        """Returns the columns that no field has taken, apart from the row numbers that tools add."""
        named = enumerate(self.table.names)
        return [i for i, name in named if i not in self._used and not names.INDEX.fullmatch(name)]

    def peek_unused(self) -> Block:
        return self.table.peek(self.unused()[:PEEKED_COLUMNS])

    def take(self, column: int) -> int:
        self._used.add(column)
        return column

    def listed(self) -> str:
        return f"Its columns are {listing(self.table.names, quote, 40) or 'none'}."

    def fault(self, message: str, column: str | None = None) -> Refusal:
        return file_fault(message, self.table.header_line, column)

    def _free_as(self, *plain_names: str) -> list[int]:
        return [
            i for name in plain_names for i in self._by_plain_name.get(name, ()) if i not in self._reserved
        ]

    def _named(self, name: str) -> int:
        if name in self._exact:
            return self._exact[name]
        if found := self._by_plain_name.get(plain(name)):
            return self._only(found)
        raise self.fault(f"has no column {quote(name)}, which `columns` names. {self.listed()}")

    def _only(self, found: Sequence[int]) -> int:
        if len(found) > 1:
            first, second = (self.table.names[i] for i in found[:2])
            raise self.fault(f"means the same as the column {quote(first)}; keep one of them", second)
        return found[0]
