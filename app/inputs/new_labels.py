"""True labels that may be none of a calibration's classes, as outcomes and reviews bring them."""

import re
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from app.conformal.batch import NEW_LABEL, Array, Bools, Floats
from app.errors import quote
from app.inputs.classes import MAX_TEXT, Classes
from app.inputs.layout import Layout

OnNewLabel = Literal["error", "miss"]
MAX_NEW_LABELS = 1000
_MISSING = ("na", "n/a", "nan", "null", "<na>", "#n/a")
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.0+)?")


class OpenClasses(Classes):
    """These give each new label a position after their own, or refuse it with the way to record it."""

    def __init__(self, known: Classes, on_new_label: OnNewLabel) -> None:
        self.__dict__.update(known.__dict__)
        self.room = MAX_NEW_LABELS if on_new_label == "miss" else 0
        self.new: dict[Any, int] = {}

    def place_new(self, value: object, by_meaning: bool = False) -> int:
        if not self.room:
            raise ValueError(f'{self.not_one(value)}. If it is a new class, send "on_new_label": "miss"')
        is_number = type(value) is not str or (type(self.names[0]) is int and by_meaning)
        if is_number and _WHOLE.fullmatch(text := str(value)):
            value = int(text.partition(".")[0])
        if not str(value).strip() or (by_meaning and str(value).lower() in _MISSING):
            raise ValueError("is missing; leave out a row that has no label")
        if type(value) not in (str, int, bool) or len(str(value)) > MAX_TEXT:
            raise ValueError(f"{quote(value)} cannot be a class, which is a string, an integer or a boolean")
        if (key := (type(value), value)) not in self.new and len(self.new) == self.room:
            raise ValueError(
                f"is one of more than {self.room:,} different new labels, so it may be the wrong field"
            )
        return self.new.setdefault(key, len(self) + len(self.new))


def opened(layout: Layout, on_new_label: OnNewLabel) -> Layout:
    """Gives the layout under which to read true labels."""
    return replace(layout, classes=layout.classes and OpenClasses(layout.classes, on_new_label))


def spell(layout: Layout, labels: Array) -> list[Any]:
    """As `Layout.spell_labels`, for labels that were read under a layout from `opened`."""
    if not (isinstance(classes := layout.classes, OpenClasses) and classes.new):
        return layout.spell_labels(labels[:, : layout.width] if labels.ndim == 2 else labels)
    names = np.array([*classes.names, *(value for _, value in classes.new)], object)
    return [names[row.nonzero()].tolist() for row in labels] if labels.ndim == 2 else list(names[labels])


class Judged(NamedTuple):
    shares: Floats
    """The share of each row's true labels that its answer holds."""
    has_new: Bools


def judge(layout: Layout, regions: Array, labels: Array) -> Judged:
    if labels.ndim == 2:
        padded = np.pad(regions, [(0, 0), (0, labels.shape[1] - layout.width)])
        return Judged(layout.score.covered(padded, labels), labels[:, layout.width :].sum(axis=1) > 0)
    has_new = labels >= layout.width if layout.classes else np.zeros(len(labels), bool)
    return Judged(layout.score.covered(regions, np.where(has_new, NEW_LABEL, labels)), has_new)
