"""The list of classes, and how labels and names find their place in it."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from app.conformal.batch import Array
from app.conformal.diagnostics import ClassName
from app.conformal.scores import Score
from app.errors import Limit, invalid_field, quote, quote_all

MAX_TEXT = 1000
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")


def text_of(value: object) -> str:
    """A scalar as JSON spells it. Labels match by this, which keeps 1, "01" and true apart."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def check_classes(names: Any) -> list[ClassName]:
    if not isinstance(names, list) or len(names) < 2:
        raise ValueError("must be a JSON list of at least two classes, such as [0, 1]")
    if {type(name) for name in names} not in ({str}, {int}, {bool}):
        raise ValueError("must be all strings, all integers, or the two booleans")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"lists {quote_all(repeated)} more than once")
    if any(len(name) > MAX_TEXT if isinstance(name, str) else abs(name) >= 2**63 for name in names):
        raise ValueError(f"may be strings of at most {MAX_TEXT:,} characters, or 64-bit integers")
    return names


class Classes:
    def __init__(self, names: Sequence[ClassName], declared: bool) -> None:
        self.names = list(names)
        self.declared = declared
        """Whether the caller gave the order. If not, outputs by position mean nothing."""
        self.array = np.array(self.names, object)
        self.texts = [text_of(name) for name in names]
        self.by_name: Callable[[Mapping[Any, Any]], Any] = itemgetter(*self.texts)
        """Takes a mapping's values in the order of the classes."""
        self._positions = {text: position for position, text in enumerate(self.texts)}

    @classmethod
    def found(cls, names: list[Any] | None, declared: bool, score: Score, limit: Limit) -> "Classes":
        """The classes of a request that lists none: as its examples name them."""
        if not names:
            raise invalid_field(
                "classes", f"is required, since the {score.reads[0]} are not given by class name"
            )
        limit.check(len(names))
        try:
            check_classes(names)
        except ValueError as error:
            raise invalid_field("classes", f"as the examples name them, {error}") from None
        return cls(names if declared else sorted(names), declared)

    @cached_property
    def json_sizes(self) -> Array:
        """The bytes that each name takes in a JSON list."""
        return np.array([len(msgspec.json.encode(name)) + 1 for name in self.names])

    @cached_property
    def total_json_size(self) -> int:
        return int(self.json_sizes.sum())

    def check_declared(self) -> None:
        if not self.declared:
            raise ValueError(
                "must name each class; for outputs by position, make the calibration with `classes`"
            )

    def __len__(self) -> int:
        return len(self.names)

    def find(self, value: object) -> int | None:
        text = text_of(value)
        if text not in self._positions:
            # Tables spell booleans as True or TRUE, and integers as 1.0 once a column has held a NaN.
            if type(self.names[0]) is bool:
                text = text.lower()
            elif type(self.names[0]) is int and (whole := _WHOLE_WITH_POINT.fullmatch(text)):
                text = whole[1]
        return self._positions.get(text)

    def position(self, value: object) -> int:
        if isinstance(value, list):
            raise ValueError("must be one class; only the score multilabel takes a list")
        position = self.find(value)
        if position is None:
            raise ValueError(f"{quote(value)} is not one of the classes: {quote_all(self.names)}")
        return position

    def order(self, names: Sequence[object]) -> list[int]:
        """For each class, where it stands in `names`, which must name every class once."""
        if len(names) == len(self) and set(map(type, names)) == {str}:
            with suppress(KeyError):  # Usually they are spelt exactly as the classes are.
                return list(self.by_name(dict(zip(names, range(len(self)), strict=True))))
        found: dict[int, int] = {}
        for index, name in enumerate(names):
            if found.setdefault(self.position(name), index) != index:
                raise ValueError(f"names the class {quote(name)} twice")
        if len(found) < len(self):
            missing = [name for position, name in enumerate(self.names) if position not in found]
            raise ValueError(
                f"has no value for {quote_all(missing)}; send every class, not only the top ones"
            )
        return [found[position] for position in range(len(self))]
