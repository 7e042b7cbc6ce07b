"""Calibration bodies small enough to work out by hand.

Each gets a model name of its own, so tests that share a server never meet each other's records.
"""

import uuid

from tests.support import methods

PETS = ["cat", "dog", "fox"]


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def regression(examples, **fields):
    body = {"model_version": unique("model"), "score": "absolute_residual", "alpha": 0.2}
    return body | {"examples": examples} | fields


def classification(examples, classes=PETS, **fields):
    """With `classes=None` the body declares none."""
    declared = {} if classes is None else {"classes": list(classes)}
    return regression(examples, **{"score": "lac", **declared, **fields})


def nine_residuals(**fields):
    """Nine regression examples whose absolute residuals are 1 to 9."""
    labels = [11, 8, 13, 6, 15, 4, 17, 2, 19]
    return regression([{"prediction": 10, "label": label} for label in labels]) | fields


def nine_pets(classes=PETS, **fields):
    """Nine examples whose `lac` scores are 1/16 to 9/16. The third class is never a label."""
    examples = []
    for i in range(1, 10):
        true = 0 if i % 2 else 1
        probabilities = [1 - i / 16 if column == true else i / 32 for column in range(3)]
        examples.append({"probabilities": probabilities, "label": classes[true]})
    return classification(examples, classes) | fields


def with_column(body, field, values):
    """A copy of the body in which each example has one more field."""
    examples = [example | {field: value} for example, value in zip(body["examples"], values, strict=True)]
    return body | {"examples": examples}


def named(body):
    """A copy of the body in which each example has an id."""
    return with_column(body, "id", [f"e{i}" for i in range(len(body["examples"]))])


def with_example(body, position, **fields):
    """A copy of the body in which one example is changed."""
    examples = list(body["examples"])
    examples[position] = examples[position] | fields
    return body | {"examples": examples}


def simulated(score, rule, rng, n=60, tied=False):
    """A calibration body for any score and rule."""
    classes = None if score in methods.NUMBER_FIELDS else range(methods.CLASSES)
    examples = methods.rows(score, rule, rng, n, tied)
    return classification(examples, classes, score=methods.score_field(score), **rule)
