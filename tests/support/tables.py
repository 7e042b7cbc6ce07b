"""Nine examples of two classes, whose `lac` threshold is 0.5, and ways to save columns as a file."""

import pandas as pd

from tests.support.data import classification
from tests.support.files import json_lines, parquet

LABELS = [0, 1] * 4 + [0]
SECOND = [i / 16 if label == 0 else 1 - i / 16 for i, label in enumerate(LABELS, 1)]
FIRST = [1 - p for p in SECOND]
PAIRS = [list(pair) for pair in zip(FIRST, SECOND, strict=True)]
WORDS = [["no", "yes"][label] for label in LABELS]


def binary(classes=(0, 1), **fields):
    examples = [{"probabilities": p, "label": classes[y]} for p, y in zip(PAIRS, LABELS, strict=True)]
    return classification(examples, classes, **fields)


def csv(columns, **options):
    return "a.csv", pd.DataFrame(columns).to_csv(**{"index": False} | options).encode()


def jsonl(columns):
    return "a.jsonl", json_lines(
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    )


def pq(columns):
    return "a.parquet", parquet(columns)
