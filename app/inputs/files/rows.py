"""A file's rows as a batch of examples or items."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from app.conformal.batch import BLOCK_CELLS, Array, Batch, blocks
from app.errors import Fault, Refusal, invalid, quote_all
from app.inputs import validation
from app.inputs.classes import Classes
from app.inputs.files import cells, nested, outputs
from app.inputs.files.arrays import Arrays
from app.inputs.files.columns import Columns, FileOptions
from app.inputs.files.formats import File
from app.inputs.files.table import Block, Bounds, Table, file_fault
from app.inputs.gathering import gather
from app.inputs.layout import Layout
from app.inputs.rows import OUTPUT_FIELDS

FIELDS = (*OUTPUT_FIELDS, "label", "id", "group", "unit", "weight", "metadata")


@contextmanager
def placed(table: Table, noun: str, columns: dict[str, int]) -> Iterator[None]:
    """Gives the faults of rows their line and column in the file."""

    def is_of_a_row(fault: Fault) -> bool:
        return len(fault.loc) >= 2 and fault.loc[0] == noun

    def place(fault: Fault, lines: dict[int, int]) -> Fault:
        row, field = int(fault.loc[1]), str(fault.loc[2]) if fault.loc[2:] else ""
        column = fault.column or (table.names[columns[field]] if field in columns else None)
        return fault._replace(line=lines.get(row), column=column)

    try:
        yield
    except Refusal as refusal:
        if not (faults := refusal.faults):
            raise
        lines = table.lines({int(fault.loc[1]) for fault in faults if is_of_a_row(fault)})
        raise invalid((place(f, lines) if is_of_a_row(f) else f for f in faults), refusal.code) from None


def _read_multilabel(column: Any, layout: Layout) -> Array:
    if isinstance(column, pa.FixedSizeListArray) and not cells.is_text(column.values):
        flags = cells.matrix(
            column.cast(pa.list_(pa.float64(), column.type.list_size)), "label", layout.width
        )
        validation.refuse_rows(
            (flags * (1 - flags) != 0).sum(axis=1) > 0, "label", lambda _: "must be 0 or 1 a class"
        )
        return flags.astype(bool)
    return validation.read_labels(nested.values(column, "label"), layout)


def read_labels(column: Any, layout: Layout) -> Array:
    if layout.classes is None:
        return cells.numbers(column, cells.in_column("label")).astype(np.float64)
    if layout.rule.multilabel:
        return np.concatenate(nested.in_steps(partial(_read_multilabel, layout=layout), column, "label"))
    classes = layout.classes
    if getattr(column.type, "list_size", 1) > 1:
        raise invalid([Fault((0, "label"), "must be one class a row; for one-hot labels, send their argmax")])
    found, places = cells.distinct(column, "label")
    # A space beside a label is a slip of typing, unless a class has it too.
    found = [v.strip() if isinstance(v, str) and classes.find(v) is None else v for v in found]
    if any(classes.find(value) is None for value in found):
        validation.read_labels([found[place] for place in places], layout)
    return validation.read_labels(found, layout).take(places)


class FileRows:
    def __init__(self, file: File, options: FileOptions, bounds: Bounds, layout: Layout) -> None:
        """`layout.classes` may be None for a classifier, in which case the file must name them."""
        reads = layout.score.reads
        bare = reads[0] if len(reads) == 1 and not layout.labelled else None
        self._table = table = file.open(bounds, options.hints(FIELDS, layout.classes), bare)
        self._columns = columns = Columns(table, options.columns, FIELDS)
        self.layout, self._bounds = layout, bounds
        self._fields = {"label": columns.require("label")} if layout.labelled else {}
        self._by_class: dict[str, int] = {}
        if layout.score.task == "regression":
            self._fields |= {field: columns.require(field) for field in reads}
        elif isinstance(found := columns.per_class(reads[0], layout.classes), dict):
            self._by_class = found
        else:
            self._fields[reads[0]] = found
        rule = layout.rule
        needed = {"weight": rule.weighted, "group": rule.condition_on == "group"}
        needed["unit"] = layout.labelled and rule.per_unit is not None
        self._fields |= {field: columns.require(field) for field, is_needed in needed.items() if is_needed}
        for field in ("id", "group", "unit", *(() if layout.labelled else ("metadata",))):
            if (column := columns.find(field)) is not None:
                self._fields[field] = column

    def ignored(self) -> list[str]:
        return self._columns.ignored()

    def placing(self) -> AbstractContextManager[None]:
        return placed(self._table, self.layout.noun, self._fields)

    def read(self) -> Batch:
        """Also settles `layout.classes`."""
        batch = self._read()
        if batch.outputs.size > BLOCK_CELLS:
            # The allocator keeps what the many small columns freed, where large arrays cannot use it.
            pa.default_memory_pool().release_unused()
        return batch

    def _read(self) -> Batch:
        score = self.layout.score
        numeric = [*score.reads, "weight", *(["label"] if score.task == "regression" else [])]
        numbers = {self._fields[field] for field in numeric if field in self._fields} | {
            *self._by_class.values()
        }
        count, parts = self._table.read(sorted({*self._fields.values(), *numbers}), numbers)
        if not count:
            raise file_fault("has no rows (with curl, use --data-binary: -d removes line ends)")
        with self.placing():
            first = next(parts)
            if score.task != "regression" and self.layout.classes is None:
                with validation.rows_of(self.layout.noun):
                    names, declared = self._class_names(first)
                classes = Classes.found(names, declared, score, self._bounds.classes)
                self.layout = replace(self.layout, classes=classes)
            else:
                self._check_listed_classes()
            batch = gather(self._batches(chain([first], parts)), count)
            for rows in blocks(count, self.layout.width):
                with validation.rows_of(self.layout.noun, rows.start):
                    validation.check(batch[rows], self.layout)
        return batch

    def _check_listed_classes(self) -> None:
        """A matrix is read in the calibration's order, so a file that states another would be misread."""
        table, classes = self._table, self.layout.classes
        if classes is None or self._by_class or not isinstance(table, Arrays):
            return
        if (column := self._columns.find("classes")) is None:
            return
        if [classes.find(name) for name in table.listed(column)] != list(range(len(classes))):
            message = f"must be the calibration's classes, in their order: {quote_all(classes.names)}"
            raise file_fault(message, column=table.names[column])

    def _class_names(self, block: Block) -> tuple[list[Any] | None, bool]:
        """The classes, and whether the file fixes their order."""
        if self._by_class:
            return list(self._by_class), False
        table, (field,) = self._table, self.layout.score.reads
        if not isinstance(table, Arrays):
            return outputs.class_names(block[self._fields[field]], field), False
        if (listed := self._columns.find("classes")) is not None:
            return table.listed(listed), True
        shape = table.shape(self._fields[field])
        self._bounds.classes.check(max(2, *shape[1:], 0))
        numbered = table.is_integer(self._fields["label"]) or self.layout.rule.multilabel
        return list(range(max(2, *shape[1:], 0))) if numbered else None, True

    def _batches(self, parts: Iterator[Block]) -> Iterator[Batch]:
        start = 0
        for block in parts:
            with validation.rows_of(self.layout.noun, start):
                batch = self._convert(block)
            start += len(batch)
            yield batch

    def _convert(self, block: Block) -> Batch:
        layout = self.layout
        column = {field: block[index] for field, index in self._fields.items()}
        batch = Batch(self._outputs(block))
        if layout.labelled:
            batch.labels = read_labels(column["label"], layout)
        if "weight" in column:
            batch.weights = cells.numbers(column["weight"], cells.in_column("weight")).astype(np.float64)
        batch.ids, batch.groups, batch.units = (
            cells.texts(column[field], field) if field in column else None
            for field in ("id", "group", "unit")
        )
        if "metadata" in column:
            batch.metadata = nested.read_metadata(column["metadata"])
        return batch

    def _outputs(self, block: Block) -> Array:
        classes, fields = self.layout.classes, list(self.layout.score.reads)
        if classes is None:
            indexes = [self._fields[field] for field in fields]
        elif self._by_class:
            try:
                order, found = classes.order(list(self._by_class)), list(self._by_class.values())
            except ValueError as error:
                raise invalid([Fault((0, fields[0]), str(error))]) from None
            indexes, fields = [found[i] for i in order], fields * len(classes)
        else:
            return outputs.from_one_column(block[self._fields[fields[0]]], self.layout, classes)
        return outputs.side_by_side(
            [block[i] for i in indexes], fields, [self._table.names[i] for i in indexes]
        )
