"""Reads a file's rows into a batch of examples or items."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from app.conformal.batch import BLOCK_CELLS, Array, Batch, blocks
from app.errors import Refusal, invalid, quote
from app.inputs import offers, validation
from app.inputs.files import cells, labels, names, nested, outputs
from app.inputs.files.class_outputs import ClassOutputs
from app.inputs.files.columns import Columns
from app.inputs.files.locations import placed
from app.inputs.files.options import FileOptions
from app.inputs.files.selection import FIELDS, select
from app.inputs.files.table import Block, FileLimits, Source, file_fault
from app.inputs.gathering import gather
from app.inputs.layout import Layout
from app.inputs.spelling import respell_column


class FileRows:
    def __init__(self, file: Source, options: FileOptions, limits: FileLimits, layout: Layout) -> None:
        """`layout.classes` may be None for a classifier, in which case the file must name them."""
        reads = layout.score.reads
        bare = reads[0] if len(reads) == 1 and not layout.labelled else None
        self._table = table = file.open(limits, options.hints(FIELDS, layout.classes), bare)
        self._columns = Columns(table, options.columns, FIELDS)
        self._chosen = select(self._columns, layout)
        self.layout, self._limits = layout, limits
        self._label_is_json = False
        self.inferred = self._columns.inferred
        self.per_class = ClassOutputs(self._columns, self._chosen, layout)

    def dialect(self) -> dict[str, int | str]:
        """Gives what someone who sends a text file in pieces must keep the same in all of them."""
        found = {"header_line": self._table.header_line, "decimal": self._table.decimal}
        return {name: value for name, value in found.items() if value}

    def ignored(self) -> list[str]:
        return [self._table.names[i] for i in self._columns.unused()]

    def locate_errors(self) -> AbstractContextManager[None]:
        return placed(self._table, self.layout.noun, self._chosen.single, self.per_class.columns)

    def other_labels(self) -> Iterator[tuple[str, Array]]:
        """Yields each unused column that holds only classes: its name, and its first rows' classes."""
        for i, column in self._columns.peek_unused().items():
            with suppress(Refusal):
                classes = labels.read_labels(column, self.layout, True, self.per_class.any_case)
                yield self._table.names[i], classes

    def read(self) -> Batch:
        """Reads and checks all rows. If `layout.classes` was None, it is set to the classes of the file."""
        batch = self._read()
        if batch.outputs.size > BLOCK_CELLS:
            # The allocator keeps what the many small columns freed, where large arrays cannot use it.
            pa.default_memory_pool().release_unused()
        return batch

    def _read(self) -> Batch:
        score, chosen = self.layout.score, self._chosen
        if self.layout.has_offers and self.layout.labelled:
            self._label_is_json = self._table.keep_as_json(chosen.single["label"])
        numeric = [
            *(score.reads * (not self.layout.has_offers)),
            "logits",
            "weight",
            *(["label"] if score.task == "regression" else []),
        ]
        numbers = {*(chosen.single[f] for f in numeric if f in chosen.single), *chosen.by_class.values()}
        wanted = sorted(
            {*chosen.single.values(), *numbers, *chosen.flags.values(), *self.per_class.may_list_classes}
        )
        count, parts = self._table.read(wanted, numbers)
        if not count:
            raise file_fault("has no rows (with curl, use --data-binary: -d removes line ends)")
        with self.locate_errors():
            first = next(parts)
            if score.has_classes:
                with validation.faults_within(self.layout.noun):
                    classes = self.per_class.settle(first, self._limits.classes)
                self.layout = replace(self.layout, classes=classes)
            batch = gather(self._batches(chain([first], parts)), count)
            if self.layout.classes:
                self.per_class.check_no_strays(batch, self.layout.classes)
            self._check(batch)
        if "probabilities" in self.inferred and not self.layout.labelled:
            self._check_not_confidences(batch)
        if batch.groups and self.layout.labelled and self._table.is_untyped(chosen.single["group"]):
            batch.groups = respell_column(batch.groups)
        return batch

    def _check(self, batch: Batch) -> None:
        refusals = []
        for rows in blocks(len(batch), self.layout.width):
            try:
                with validation.faults_within(self.layout.noun, rows.start):
                    validation.check(batch[rows], self.layout)
            except Refusal as refusal:
                refusals.append((refusal.faults, refusal.count))
        if refusals:
            raise invalid(chain(*(faults for faults, _ in refusals)), count=sum(n for _, n in refusals))
        validation.check_ends(batch, self.layout)

    def _check_not_confidences(self, items: Batch) -> None:
        """Refuses a lone column that is the confidence in the predicted class. Examples get a warning."""
        if not self.per_class.lone_column or items.outputs[:, 1].min() < 0.5:
            return
        for name, classes in self.other_labels():
            second_where_first = items.outputs[: len(classes), 1][classes == 0]
            if names.hints_at(name, "prediction") and (second_where_first > 0.5).any():
                header = self.inferred["probabilities"]
                raise self._columns.fault(
                    f"seems to be the confidence in whichever class {quote(name)} gives. Send each class's "
                    f'probability; or, if it is the second class\'s, columns={{"probabilities": "{header}"}}',
                    header,
                )

    def _batches(self, parts: Iterator[Block]) -> Iterator[Batch]:
        start = 0
        for block in parts:
            with validation.faults_within(self.layout.noun, start):
                batch = self._convert(block)
            start += len(batch)
            yield batch

    def _convert(self, block: Block) -> Batch:
        layout, single, table = self.layout, self._chosen.single, self._table
        column = {field: block[index] for field, index in single.items()}
        if layout.classes:
            batch = Batch(self.per_class.read(block, layout.classes))
        elif layout.has_offers:
            batch = offers.to_batch(nested.read_offers(column["candidates"]))
        else:
            reads = layout.score.reads
            headers = [table.names[single[field]] for field in reads]
            batch = Batch(outputs.side_by_side([column[field] for field in reads], reads, headers))
        if self._chosen.flags:
            listed = labels.from_flags(table, self._chosen.flags, block)
            batch.labels = labels.read_labels(listed, layout, is_untyped=False)
        elif layout.labelled and layout.has_offers:
            found = labels.read_answers(
                column["label"], layout, self._label_is_json, table.is_untyped(single["label"])
            )
            batch.labels = offers.label(batch, found.tolist())
        elif layout.labelled:
            is_untyped = table.is_untyped(single["label"])
            batch.labels = labels.read_labels(column["label"], layout, is_untyped, self.per_class.any_case)
        if "weight" in column:
            batch.weights = cells.numbers(column["weight"], cells.in_column("weight")).astype(np.float64)
        batch.ids, batch.units = (cells.texts(column[f], f) if f in column else None for f in ("id", "unit"))
        if "group" in column:
            # In examples, untyped groups are respelt later, once the whole column is known.
            is_loose = table.is_untyped(single["group"]) and not layout.labelled
            is_value = is_loose or not cells.is_text(column["group"])
            batch.groups = cells.groups(column["group"], layout.groups.read if is_value else str)
        if "metadata" in column:
            batch.metadata = nested.read_metadata(column["metadata"])
        return batch
