"""True labels that may be none of a calibration's classes, as outcomes and reviews bring them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from app.conformal.batch import NEW_LABEL, Array, Bools, Floats, Offer
from app.errors import quote
from app.inputs import offers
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


class Judged(NamedTuple):
    """Some true labels, held against the answers that they are for. Each part has an entry a row."""

    labels: list[Any]
    """As JSON values."""
    shares: Floats
    """The share of the row's true labels that its answer holds."""
    has_new: Bools
    places: Array | None = None
    """For candidates: the place of the best right one, or NEW_LABEL."""


def judge(layout: Layout, regions: Array, labels: Array, its_offers: Sequence[Offer] | None) -> Judged:
    """Takes labels that were read under a layout from `opened`."""
    covered, width = layout.score.covered, layout.width
    if its_offers is not None:
        answers = offers.settle(its_offers, labels.tolist())
        places = offers.places(its_offers, answers)
        return Judged(answers, covered(regions, places), places == NEW_LABEL, places)
    if not isinstance(classes := layout.classes, OpenClasses):
        return Judged(labels.tolist(), covered(regions, labels), np.zeros(len(labels), bool))
    names = np.append(classes.array, np.array([value for _, value in classes.new], object))
    if labels.ndim == 1:
        known = np.where(labels < width, labels, NEW_LABEL)
        return Judged(names[labels].tolist(), covered(regions, known), labels >= width)
    shares = covered(np.pad(regions, [(0, 0), (0, classes.room)]), labels)
    return Judged(
        [names[row.nonzero()].tolist() for row in labels], shares, labels[:, width:].sum(axis=1) > 0
    )
