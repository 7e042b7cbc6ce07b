"""Holds a calibration's classes, and finds the class that a label or a column's name stands for."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from app.conformal.batch import Array
from app.conformal.diagnostics import ClassName
from app.conformal.scores import Score
from app.errors import Limit, invalid_field, quote, quote_all
from app.inputs.spelling import Spellings, plain, text_of

MAX_TEXT = 1000


def check_classes(names: Any) -> list[ClassName]:
    if not isinstance(names, list) or len(names) < 2:
        raise ValueError("must be a JSON list of at least two classes, such as [0, 1]")
    # scikit-learn's classes are floats if its labels were.
    names = [
        int(n) if type(n) in (float, Decimal) and -(2**53) < n < 2**53 and n == int(n) else n for n in names
    ]
    if {type(name) for name in names} not in ({str}, {int}, {bool}):
        raise ValueError("must be all strings, all integers, or the two booleans")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"lists {quote_all(repeated)} more than once")
    if any(len(name) > MAX_TEXT if isinstance(name, str) else abs(name) >= 2**63 for name in names):
        raise ValueError(f"may be strings of at most {MAX_TEXT:,} characters, or 64-bit integers")
    return list(names)


class Classes:
    room = 0
    """How many labels that are no class may be given positions after the classes'. See `OpenClasses`."""

    def __init__(self, names: Sequence[ClassName], declared: bool) -> None:
        self.names = list(names)
        self.declared = declared
        """Whether the caller gave the order. If not, outputs by position mean nothing."""
        self.array = np.array(self.names, object)
        self.texts = [text_of(name) for name in names]
        self.by_name: Callable[[Mapping[Any, Any]], Any] = itemgetter(*self.texts)
        """This function takes a mapping's values in the order of the classes."""
        self._positions = {text: position for position, text in enumerate(self.texts)}

    @classmethod
    def found(cls, names: list[Any] | None, declared: bool, score: Score, limit: Limit) -> "Classes":
        """Validates the classes that the examples name, for a request that does not list them."""
        if not names:
            raise invalid_field(
                "classes", f"is required, since the {score.reads[0]} are not given by class name"
            )
        limit.check(len(names))
        try:
            names = check_classes(names)
        except ValueError as error:
            raise invalid_field("classes", f"as the examples name them, {error}") from None
        return cls(names if declared else sorted(names), declared)

    @cached_property
    def json_sizes(self) -> Array:
        """Returns shape (classes,): the bytes that each name takes in a JSON list."""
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

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.texts)

    @cached_property
    def _by_plain_name(self) -> dict[str, int]:
        counts = Counter(plain_names := list(map(plain, self.texts)))
        return {name: position for position, name in enumerate(plain_names) if counts[name] == 1}

    def find(self, value: object, by_meaning: bool = False) -> int | None:
        """Returns the class's position. A string must match a string class exactly, unless `by_meaning`."""
        position = self._positions.get(text_of(value))
        if position is None and (by_meaning or type(value) is not str or type(self.names[0]) is not str):
            return self._positions.get(self._spellings.read(value))
        return position

    def find_in_header(self, name: str) -> int | None:
        """Finds the class that a column is named for, ignoring case and spacing as well."""
        position = self.find(name, by_meaning=True)
        return self._by_plain_name.get(plain(name)) if position is None else position

    def position(self, value: object) -> int:
        if isinstance(value, list):
            raise ValueError("must be one class; only the score multilabel takes a list")
        position = self.find(value)
        return self.place_new(value) if position is None else position

    def place_new(self, value: object, by_meaning: bool = False) -> int:
        """Gives the position of a label that is none of the classes, or raises ValueError."""
        raise ValueError(self.not_one(value))

    def not_one(self, value: object) -> str:
        return f"{quote(value)} is not one of the classes: {quote_all(self.names)}"

    def order(self, names: Sequence[object]) -> list[int]:
        """Returns each class's index in `names`, which must name every class once."""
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
