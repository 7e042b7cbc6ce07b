"""Shapes drawn at random, to find slow ground between the named ones."""

from dataclasses import replace
from random import Random

from benchmarks.scores import SCORES, scored
from benchmarks.shapes import Shape

# Those of the largest request in the main table.
MAX_NUMBERS = 100_000


def drawn_shapes(count: int, seed: int) -> dict[str, Shape]:
    random = Random(seed)
    return dict(_draw(random) for _ in range(count))


def _draw(random: Random) -> tuple[str, Shape]:
    classes = round(2 * 500 ** random.random())
    items = round(min(1000, MAX_NUMBERS / classes) ** random.random())
    # Many large requests at once would keep a peer busy long after its run.
    connections = random.choice([4, 16, 64] if classes * items <= 1000 else [2, 4, 8])
    score = random.choice(sorted(SCORES))
    ids, named = random.random() < 0.5, random.random() < 0.5
    shape = scored(score, Shape(classes=classes, items=items, connections=connections, item_ids=ids))
    shape = replace(shape, named=shape.named or (named and shape.reads == ("probabilities",)))
    size = f"regression-x{items}" if shape.task == "regression" else f"{classes}x{items}"
    return f"{size}{'-ids' * ids}{'-named' * shape.named}-{score}-c{connections}", shape
