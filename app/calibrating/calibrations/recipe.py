"""A calibration's settings as they are stored, and the digest that identifies its content."""

import hashlib
import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import msgspec
import numpy as np

from app.conformal.acceptance import DEFAULT_CONFIDENCE
from app.conformal.batch import Batch, blocks
from app.conformal.procedures.base import Procedure
from app.conformal.procedures.kinds import choose
from app.conformal.procedures.rule import ConditionOn, Control, PerUnit, Rule, TieRule
from app.conformal.scores import SCORE_TYPES, Score
from app.conformal.thresholds import Cutoff
from app.errors import invalid_field
from app.inputs.classes import Classes
from app.inputs.fields import StoredLevel
from app.storage.packing import to_json

_encode = msgspec.json.Encoder(order="sorted").encode
_TEXT_ROWS = 65_536
_OFFER_ROWS = 256


class Recipe(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """All that decides a calibration, besides its examples.

    Only types are checked here, so that no new limit on requests can make a stored row unreadable.
    """

    model_version: str
    alpha: Decimal
    classes: list[Any] | None = None
    tie_rule: TieRule = "inclusive"
    condition_on: ConditionOn | None = None
    confidence: Decimal | None = None
    weighted: bool = False
    per_unit: PerUnit | None = None
    control: Control = "coverage"
    only: list[Any] | None = None
    bounds: list[float | None] | None = None
    score: Score
    assume_missing_at_random: bool = False
    found_classes: list[Any] | None = None
    """The classes that the examples named, in a stored recipe that declared none."""

    def procedure(self, cutoffs: Sequence[Cutoff] = (), classes: Classes | None = None) -> Procedure:
        """Until the `classes` are known, it is good only for asking what rows must hold."""
        confidence = None if self.confidence is None else Fraction(self.confidence)
        options = self.tie_rule, self.condition_on, confidence, self.weighted, self.per_unit
        only = tuple(map(classes.position, self.only or ())) if classes else ()
        kind = self.score.several_labels, self.score.task == "candidates", self.control, only
        low, high = self.bounds or (None, None)
        bounds = -math.inf if low is None else low, math.inf if high is None else high
        rule = Rule(Fraction(self.alpha), *options, *kind, self.score.sides, bounds if self.bounds else None)
        return choose(self.score, rule, cutoffs)

    def conflict(self) -> str | None:
        if self.only and not (self.control == "accepted_error" and self.score.has_classes):
            return (
                'only names classes to accept, so it needs a score for classes and control: "accepted_error"'
            )
        return self.procedure().conflict()

    def settled(self, classes: Classes | None) -> "Recipe":
        """Fills in the default confidence, and spells `only` as the classes are, in their order."""
        changes: dict[str, Any] = {}
        if self.control == "accepted_error" and self.confidence is None:
            changes["confidence"] = Decimal(DEFAULT_CONFIDENCE.numerator) / DEFAULT_CONFIDENCE.denominator
        if self.only and classes:
            try:
                changes["only"] = [classes.names[at] for at in sorted(set(map(classes.position, self.only)))]
            except ValueError as error:
                raise invalid_field("only", str(error)) from None
        return msgspec.structs.replace(self, **changes)

    def fields(self) -> dict[str, Any]:
        """Returns the settings under the names that a request gives them."""
        fields = msgspec.structs.asdict(self) | {"score": self.score.model_dump()}
        del fields["found_classes"]
        return fields

    def carried_over(self, control: object = None) -> dict[str, Any]:
        """Returns the fields of a request for the same calibration, with its score's newest version.

        A request that goes back to the `control` "coverage" does not inherit what belongs to the other.
        """
        fields = self.fields() | {
            "score": self.score.newest().model_dump(),
            "alpha": StoredLevel(self.alpha),
            "confidence": self.confidence and StoredLevel(self.confidence),
        }
        return (
            fields | {"confidence": None, "only": None} if control == "coverage" != self.control else fields
        )

    def pack(self, classes: Classes | None) -> str:
        found = {"found_classes": classes.names} if classes and not classes.declared else {}
        return to_json(self.fields() | found)

    def digest(self, classes: Classes | None, examples: Batch) -> str:
        """Identifies a calibration's content, whatever form it was sent in.

        Stored calibrations are found by this digest, so the encoding must not change. A new option or
        column stays out of it for as long as it is left at its default.
        """
        score = self.score.model_dump(exclude_defaults=True)
        score |= {"name": self.score.name, "version": self.score.version}
        settings = msgspec.to_builtins(self, enc_hook=lambda _: score)
        head = ["calibration", 1, settings, classes and classes.names, len(examples)]
        state = hashlib.sha256(_encode(head))
        for name in ("outputs", "labels", "weights"):
            if (numbers := getattr(examples, name)) is not None:
                state.update(name.encode())
                for rows in blocks(len(numbers), numbers[0].size):
                    # Adding zero widens to float64, and makes -0.0 and 0.0 the same number.
                    state.update(np.add(numbers[rows], 0.0, dtype="<f8", order="C").data)
        for name in ("ids", "groups", "units"):
            texts = getattr(examples, name) or []
            for start in range(0, len(texts), _TEXT_ROWS):
                state.update(_encode([name, texts[start : start + _TEXT_ROWS]]))
        for start in range(0, len(examples.offers or ()), _OFFER_ROWS):
            state.update(_encode(["offers", (examples.offers or [])[start : start + _OFFER_ROWS]]))
        return f"sha256:{state.hexdigest()}"


# The limits on a score's parameters are for requests too, so a stored score is built without validation.
unpack_recipe = msgspec.json.Decoder(
    Recipe, dec_hook=lambda _, score: SCORE_TYPES[score["name"]].model_construct(**score)
).decode
