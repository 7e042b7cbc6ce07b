"""Reads a classifier's outputs from a file: finds their classes, and makes a matrix of each block."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from app.conformal.batch import Array, Batch
from app.errors import Fault, Limit, invalid, quote, quote_all
from app.inputs import probabilities
from app.inputs.classes import Classes
from app.inputs.files import labels, names, outputs, row_order
from app.inputs.files.arrays import Arrays
from app.inputs.files.columns import Columns
from app.inputs.files.selection import Selection
from app.inputs.files.table import Block, file_fault
from app.inputs.layout import Layout
from app.inputs.spelling import plain

SAMPLE_CELLS = 100_000
STRAY_ROWS, MOST_STRAYS = 1000, 3


class ClassOutputs:
    def __init__(self, columns: Columns, chosen: Selection, layout: Layout) -> None:
        self._columns, self._table, self._chosen, self._layout = columns, columns.table, chosen, layout
        self._field, self._by_class = chosen.output, chosen.by_class
        self._row_classes: int | None = None
        is_one_column = layout.score.task != "regression" and not chosen.by_class
        self.may_list_classes = self._listing() if is_one_column else []
        """The unused columns that, by their names, may give each row's own order of the classes."""
        self.columns: list[int] = []
        """If each class has a column, these are those columns, in the order of the classes."""
        self.any_case = False
        """Whether the classes come from a header whose case differs from that of the labels."""
        self.classes_are_numbered = False
        """Whether the classes are 0 to K − 1 only because nothing names them."""
        self.lone_column: tuple[str, int] | None = None
        """Where one column of numbers stands for two classes: its name, and the position of its class."""

    @property
    def _single(self) -> int:
        """The column that holds the outputs of all classes."""
        return self._chosen.single[self._field]

    def _listing(self) -> list[int]:
        table, columns = self._table, self._columns
        if row_order.FIELD in columns.mapping:
            self._row_classes = columns.find(row_order.FIELD)
            return [] if self._row_classes is None else [self._row_classes]
        named = [i for i in columns.unused() if names.ROW_CLASSES.search(table.names[i])]
        return [
            i for i in named if not isinstance(table, Arrays) or table.shape(i) == table.shape(self._single)
        ]

    def _find_row_classes(self, first: Block, width: int, most: Limit) -> None:
        score, rows = self._layout.score, slice(max(1, SAMPLE_CELLS // width))
        for i in self.may_list_classes:
            listed = outputs.first_list(first[i])
            if self._row_classes is None and len(set(listed)) == len(listed) == width:
                classes = self._layout.classes or Classes.found(listed, False, score, most)
                numbers = self._by_position(first[self._single][rows], classes)
                # Scores, unlike probabilities, are the smaller the better.
                is_rising = self._field == "scores" and (np.diff(numbers, axis=1) > 0).any()
                merits = -numbers if is_rising else numbers
                if row_order.gives_the_order(self._table, i, first[i][rows], merits, classes):
                    self._row_classes = self._columns.take(i)
                    self._columns.inferred[row_order.FIELD] = self._table.names[i]

    def _by_position(self, column: Any, classes: Classes) -> Array:
        return outputs.from_one_column(column, self._layout.score, Classes(classes.names, True), self._field)

    def settle(self, first: Block, most: Limit) -> Classes:
        """Works out from the first block how to read the rest. Gives the classes, as given or as found."""
        width = 0 if self._by_class else outputs.first_width(first[self._single], self._field)
        if width > 1:
            self._find_row_classes(first, width, most)
        classes = self._layout.classes or Classes.found(*self._found(first, most), self._layout.score, most)
        is_binary = len(classes) == 2 and self._layout.score.sums_to_one
        if is_binary and width == 1:
            self.lone_column = self._table.names[self._single], 1
        try:
            if is_binary and len(self._by_class) == 1:
                ((its_class, column),) = self._by_class.items()
                self.lone_column = self._table.names[column], classes.position(its_class)
                self.columns += [column, column]
            elif self._by_class:
                found = list(self._by_class.values())
                self.columns += [found[i] for i in classes.order(list(self._by_class))]
        except ValueError as error:
            raise invalid([Fault((0, self._field), str(error))]) from None
        if self._layout.classes and not self._by_class and self._row_classes is None:
            self._check_listed_classes(classes)
        return classes

    def _found(self, first: Block, most: Limit) -> tuple[list[Any] | None, bool]:
        """Returns the classes that the file names, and whether it fixes their order."""
        table, is_multilabel = self._table, self._layout.score.several_labels
        if self._by_class and not is_multilabel:
            headers, seen = list(self._by_class), labels.texts_in(first[self._chosen.single["label"]])
            respelt = _spelt_like_labels(headers, seen)
            self.any_case = respelt != headers
            self._by_class = dict(zip(respelt, self._by_class.values(), strict=True))
        if self._by_class:
            return list(self._by_class), False
        if self._row_classes is not None:
            return outputs.first_list(first[self._row_classes]), False
        if not isinstance(table, Arrays):
            return outputs.class_names(first[self._single], self._field), False
        if (listed := self._columns.find("classes")) is not None:
            return table.listed(listed), True
        most.check(width := max(2, *table.shape(self._single)[1:], 0))
        kind = "i" if is_multilabel else table.kind(self._chosen.single["label"])
        self.classes_are_numbered = True
        if kind == "b" and width == 2:
            return [False, True], True
        return list(range(width)) if kind in "iuf" else None, True

    def _check_listed_classes(self, classes: Classes) -> None:
        """A matrix is read in the calibration's order, so a file that states another would be misread."""
        table = self._table
        if not isinstance(table, Arrays) or (column := self._columns.find("classes")) is None:
            return
        if [classes.find(name) for name in table.listed(column)] != list(range(len(classes))):
            message = f"must be the calibration's classes, in their order: {quote_all(classes.names)}"
            raise file_fault(message, column=table.names[column])

    def read(self, block: Block, classes: Classes) -> Array:
        """Gives shape (rows, classes), with logits turned into probabilities."""
        matrix = self._read_unconverted(block, classes)
        is_logits = self._field == "logits"
        return probabilities.from_logits(matrix, self._layout.score.sums_to_one) if is_logits else matrix

    def _read_unconverted(self, block: Block, classes: Classes) -> Array:
        field, score = self._field, self._layout.score
        if self.columns and self.lone_column:
            header, position = self.lone_column
            pairs = outputs.from_lone_column(block[self.columns[0]], field, header)
            if position == 0 and field == "probabilities":
                probabilities.check(pairs, sum_to_one=True)  # The swap would hide which was sent.
            return pairs if position else np.ascontiguousarray(pairs[:, ::-1])
        if self.columns:
            headers = [self._table.names[i] for i in self.columns]
            return outputs.side_by_side([block[i] for i in self.columns], [field] * len(headers), headers)
        if self._row_classes is not None:
            places = row_order.places(block[self._row_classes], classes, field)
            return np.take_along_axis(self._by_position(block[self._single], classes), places, axis=1)
        return outputs.from_one_column(block[self._single], score, classes, field)

    def check_no_strays(self, examples: Batch, classes: Classes) -> None:
        """Refuses a column such as p_value that was taken for a class because only the header named them."""
        if self._layout.classes or not self.columns or self._field in self._columns.mapping:
            return
        by_sums = self._layout.score.sums_to_one and self._field != "logits"
        if strays := _strays(examples, classes.texts, by_sums):
            others = [text for position, text in enumerate(classes.texts) if position not in strays]
            raise self._columns.fault(
                f"would be the class {quote(classes.texts[strays[0]])}, but seems to be something else: no "
                f"row has that label. Send `classes` to say which there are, perhaps {quote_all(others)}",
                self._table.names[self.columns[strays[0]]],
            )


def _spelt_like_labels(headers: Sequence[str], labels: Collection[str]) -> list[str]:
    """Respells the classes in the labels' case and spacing, as for the header P_CAT above the label cat."""
    # True and true match by their meaning, and must give the same class whatever the format.
    unmatched = {plain(label): label for label in sorted(set(labels) - set(headers))}
    unmatched = {name: label for name, label in unmatched.items() if name not in ("true", "false")}
    changed = {
        header: unmatched[plain(header)]
        for header in headers
        if header not in labels and plain(header) in unmatched
    }
    # A class that is not among these labels is likely to differ from its header as the others do.
    cases = (str.lower, str.upper, str.capitalize, str.title)
    alike = [case for case in cases if changed and all(case(old) == new for old, new in changed.items())]
    respelt = [changed.get(h, alike[0](h) if alike and h not in labels else h) for h in headers]
    return respelt if len(set(respelt)) == len(headers) else list(headers)


def _strays(batch: Batch, classes: Sequence[str], sum_to_one: bool) -> list[int]:
    """Returns the positions of columns such as p_value, which look like a class's and are not.

    Such a column is never a label. Either the rows sum to 1 only without it, or it has a statistic's name.
    """
    assert batch.labels is not None
    seen = batch.labels
    is_label = seen.any(axis=0) if seen.ndim == 2 else np.bincount(seen, minlength=len(classes))
    suspects = np.flatnonzero(is_label == 0)
    named = [i for i in suspects.tolist() if plain(classes[i]) in names.STATISTICS]
    if not sum_to_one:
        return named
    rows = np.asarray(batch.outputs[: max(1, min(STRAY_ROWS, 1_000_000 // len(classes)))], np.float64)
    return _excess(rows, suspects) or [i for i in named if batch.outputs[:, i].max() < 0.001]


def _excess(rows: Array, suspects: Array) -> list[int]:
    """Returns a few columns of shape (rows, classes) without which the rows sum to about 1, if any do."""
    excess = rows.sum(axis=1) - 1
    before, found = np.abs(excess).mean(), []
    for _ in range(min(MOST_STRAYS, len(suspects)) if before > 1e-5 else 0):
        left = np.abs(excess[:, None] - rows[:, suspects]).mean(axis=0)
        found.append(best := int(suspects[left.argmin()]))
        if left.min() < before / 20:
            return found
        excess, suspects = excess - rows[:, best], suspects[suspects != best]
    return []
