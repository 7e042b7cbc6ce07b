"""A fingerprint is 64 bits of an example's id, label and outputs, which recognise it when it comes again.

Fingerprints are stored, so their formula must not change. They depend neither on the order of the classes,
nor on how many digits a float32 was written with.
"""

from collections.abc import Iterable

import numpy as np
import sqlalchemy as sa
from xxhash import xxh3_64_intdigest

from app.access.callers import Caller, visible
from app.calibrating.calibrations.recipe import unpack_recipe
from app.calibrating.calibrations.schemas import Notice
from app.calibrating.tables import calibrations, example_chunks
from app.conformal.batch import Array, Batch, blocks
from app.conformal.scores import Score
from app.errors import listing
from app.inputs.layout import Layout
from app.storage.engine import Database

PRINT = np.dtype("<u8")


def of_texts(texts: Iterable[str]) -> Array:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), PRINT)


@np.errstate(over="ignore")
def of_examples(examples: Batch, layout: Layout) -> Array | None:
    """Returns the fingerprints as (examples,), or None for examples that have no ids to tell them by."""
    if examples.ids is None or examples.labels is None:
        return None
    # Of a regression's fields only the first counts, so that scores which share it recognise each other.
    names = layout.classes.texts if layout.classes else layout.score.reads[:1]
    factors = of_texts(f"output {name}" for name in names) | np.uint64(1)
    marks = of_texts(f"label {name}" for name in names) | np.uint64(1)
    prints = of_texts(name or "" for name in examples.ids)
    for rows in blocks(len(examples), layout.width):
        labels = examples.labels[rows]
        prints[rows] += _bits(examples.outputs[rows, : len(names)]) @ factors
        if layout.score.several_labels:
            prints[rows] += labels.astype(PRINT) @ marks
        else:
            prints[rows] += marks[labels] if layout.classes else _bits(labels) * marks[0]
    return prints


def _bits(numbers: Array) -> Array:
    return (numbers.astype(np.float32) + np.float32(0)).view(np.uint32).astype(PRINT)


def packed(prints: list[Array]) -> bytes:
    """Packs the distinct fingerprints of these arrays, in ascending order."""
    # This is many times faster than np.unique, whose hash table also takes several times the room.
    ordered = np.concatenate(prints)
    ordered.sort()
    return bytes(ordered[np.append(True, ordered[1:] != ordered[:-1])].data)


def among(prints: Array, others: bytes) -> Array:
    """Says which of `prints` are in a packed list, as booleans of the same shape."""
    known = np.sort(np.frombuffer(others, PRINT))
    if not len(known):
        return np.zeros(len(prints), bool)
    found: Array = known.take(np.searchsorted(known, prints), mode="clip") == prints
    return found


def labels_reused(
    database: Database, caller: Caller, model: str, prints: list[Array], score: Score | None
) -> list[Notice]:
    """Warns if this model's calibrations hold any of these examples, under any score but `score`."""
    if not prints:
        return []
    named = sa.select(example_chunks.c.fingerprints).where(example_chunks.c.fingerprints.is_not(None))
    earlier = sa.select(*calibrations.c["key", "id", "recipe"])
    found = []
    for calibration in database.rows(earlier.where(visible(caller, calibrations, model_version=model))):
        # Moving to a score's newest version is not a choice among scores.
        if score is None or unpack_recipe(calibration.recipe).score.newest() != score.newest():
            chunks = database.rows(named.where(example_chunks.c.calibration_key == calibration.key))
            known = b"".join(chunk.fingerprints for chunk in chunks)
            if any(among(some, known).any() for some in prints):
                found.append(calibration.id)
    if not found:
        return []
    message = (
        f"Some of these examples are also in {listing(sorted(found))}. Choosing a score on calibration "
        "labels voids the guarantee: compare on development data, then calibrate on fresh examples."
    )
    return [{"code": "labels_reused", "message": message}]
