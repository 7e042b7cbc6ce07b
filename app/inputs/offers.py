"""The candidates that a row brings, and the answers that are right for it, between JSON and `Offer`."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import numpy as np

from app.conformal.batch import NEW_LABEL, Array, Batch, Offer
from app.errors import Limit, quote
from app.inputs.classes import MAX_TEXT

MAX_CANDIDATES = 1000
ALL_CANDIDATES = Limit(10_000_000, "candidates in all")
_FORMS = 'must be a list such as [{"label": "a", "score": 0.8}], or an object such as {"a": 0.8}'
_decode_scores = msgspec.msgpack.Decoder(list[list[float]]).decode


class Candidate(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    label: str | int
    score: float


Candidates = list[Candidate] | dict[str, float]


class ListOrText(list[Any]):
    """An untyped cell that reads as a list of answers. If a candidate is spelt just so, it means that one."""

    def __init__(self, answers: list[Any], text: str) -> None:
        super().__init__(answers)
        self.text = text


def settle(offers: Sequence[Offer], answers: Sequence[Any]) -> list[Any]:
    """Decides what each `ListOrText` stands for."""
    return [
        (a.text if a.text in (offer.labels or ()) else [*a]) if isinstance(a, ListOrText) else a
        for offer, a in zip(offers, answers, strict=True)
    ]


def from_json(sent: Candidates) -> Offer:
    """Puts the best first. Candidates with equal scores keep their order."""
    if len(sent) > MAX_CANDIDATES:
        raise ValueError(f"has {len(sent):,} candidates, and the limit is {MAX_CANDIDATES:,}; send the best")
    texts: Collection[str] = sent if isinstance(sent, dict) else [str(each.label) for each in sent]
    if not isinstance(sent, dict) and len(set(texts)) < len(texts):
        raise ValueError(
            f"has {quote(Counter(texts).most_common(1)[0][0])} twice; send it once, with its best score"
        )
    if len("".join(texts)) > MAX_TEXT and max(map(len, texts)) > MAX_TEXT:
        raise ValueError(f"has a label of more than {MAX_TEXT:,} characters; send an id in its place")
    by_label: dict[Any, float] = sent if isinstance(sent, dict) else {each.label: each.score for each in sent}
    scores = sorted(by_label.values(), reverse=True)
    if not (math.isfinite(sum(scores)) or all(map(math.isfinite, scores))):  # The sum is quicker to check.
        raise ValueError("has a score that is not a finite number")
    return Offer(scores, sorted(by_label, key=by_label.__getitem__, reverse=True))


def from_cell(value: Any, is_struct: bool) -> Offer:
    """As `from_json`, for a file's cell. A struct has every row's labels as its fields, mostly empty."""
    if is_struct and value:
        value = {label: score for label, score in value.items() if score is not None}
    try:
        return from_json(msgspec.convert(value, Candidates))
    except msgspec.ValidationError as error:
        raise ValueError(f"{_FORMS} ({error})") from None


def read_answer(value: Any) -> Any:
    """Checks a true label: the right answer, or a list of right ones."""
    if isinstance(value, list) and len(value) <= MAX_CANDIDATES:
        value[:] = map(_one_answer, value)
        return value
    return _one_answer(value)


def _one_answer(value: Any) -> str | int:
    if type(value) is float and value.is_integer():  # pandas turns integers into these.
        return int(value)
    if type(value) is int or (type(value) is str and 0 < len(value) <= MAX_TEXT):
        return value
    raise ValueError(
        f"must be the right answer, as an integer or a string that is not empty, "
        f"or a list of up to {MAX_CANDIDATES:,} of them"
    )


def places(offers: Sequence[Offer], answers: Sequence[Any]) -> Array:
    """Gives the place of each row's best right candidate, or NEW_LABEL. 7 and "7" are the same answer."""

    def place(offer: Offer, answer: Any) -> int:
        right = set(map(str, answer)) if isinstance(answer, list) else {str(answer)}
        return next((at for at, label in enumerate(offer.labels or ()) if str(label) in right), NEW_LABEL)

    return np.array([*map(place, offers, answers)], np.int32)


def to_batch(offers: list[Offer]) -> Batch:
    return Batch(
        np.array([offer.scores[:1] or [0.0] for offer in offers]).reshape(len(offers), 1), offers=offers
    )


def label(examples: Batch, answers: Sequence[Any]) -> Array:
    """Gives examples their answers, and returns their labels."""
    assert examples.offers is not None
    answers = settle(examples.offers, answers)
    for offer, answer in zip(examples.offers, answers, strict=True):
        offer.answer = answer
    return places(examples.offers, answers)


def spell(offer: Offer, count: int | None = None) -> list[Any]:
    """Gives the labels of the best candidates, or of all; None for each that was erased."""
    return (offer.labels or [None] * len(offer.scores))[:count]


def pack_scores(offers: Sequence[Offer]) -> bytes:
    return msgspec.msgpack.encode([offer.scores for offer in offers])


def unpack_scores(packed: bytes) -> list[list[float]]:
    return _decode_scores(packed)
