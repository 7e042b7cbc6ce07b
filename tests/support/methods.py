"""Every score and rule, and seeded data that suits each score."""

from itertools import product

import numpy as np

CLASS_SCORES = ["lac", "aps", "raps", "saps", "top_k", "margin", "precomputed"]
NUMBER_FIELDS = {
    "absolute_residual": ["prediction"],
    "normalized_residual": ["prediction", "scale"],
    "relative_residual": ["prediction"],
    "cqr": ["lower", "upper"],
    "upper_bound": ["prediction"],
    "lower_bound": ["prediction"],
}
SCORES = [*CLASS_SCORES, "multilabel", *NUMBER_FIELDS]
CLASSES = 4
_OPTIONS = {
    "tie_rule": ["randomized"],
    "condition_on": ["group", "class"],
    "confidence": [0.8],
    "weighted": [True],
    "per_unit": ["sample", "max"],
}
RULES = [
    {option: value for option, value in zip(_OPTIONS, values, strict=True) if value}
    for values in product(*([None, *values] for values in _OPTIONS.values()))
]


def is_allowed(score, rule):
    if score == "multilabel":
        return rule.items() <= {"condition_on": "group", "per_unit": "sample"}.items()
    if "weighted" in rule:
        return len(rule) == 1
    if rule.get("per_unit") == "max":
        return rule.keys() <= {"per_unit", "confidence"}
    return score in CLASS_SCORES or rule.get("condition_on") != "class"


def allowed_rules(score):
    return [rule for rule in RULES if is_allowed(score, rule)]


def score_field(score):
    return {"name": score} | ({"definition": "ours, v1"} if score == "precomputed" else {})


def columns(score, rng, n, tied=False):
    """Outputs and labels of a poor model. Tied data takes a handful of values."""
    if score in NUMBER_FIELDS:
        centre, scale = 2.0 ** (rng.integers(0, 3, (2, n)) if tied else rng.uniform(0, 3, (2, n)))
        fields = {"prediction": centre, "scale": scale, "lower": centre - scale, "upper": centre + scale}
        noise = rng.integers(-1, 3, n) if tied else 1 + rng.standard_t(3, n) * scale
        return np.column_stack([fields[name] for name in NUMBER_FIELDS[score]]), centre + noise
    outputs = rng.dirichlet(np.ones(CLASSES), n)
    if tied:
        outputs = rng.multinomial(4, outputs) / 4
    if score == "multilabel":
        return outputs, rng.random(outputs.shape) < 0.2 + outputs
    return outputs, (outputs + rng.gumbel(size=outputs.shape)).argmax(axis=1)


def rows(score, rule, rng, n, tied=False, labelled=True):
    """The same data as JSON rows, with the fields that the rule needs."""
    found = []
    for i, (output, label) in enumerate(zip(*columns(score, rng, n, tied), strict=True)):
        if score in NUMBER_FIELDS:
            row = dict(zip(NUMBER_FIELDS[score], output.tolist(), strict=True))
        else:
            row = {"scores" if score == "precomputed" else "probabilities": output.tolist()}
        row["group"] = f"g{i % 2}"
        if "weighted" in rule:
            row["weight"] = rng.uniform(0.5, 2)
        if labelled:
            row["label"] = (np.flatnonzero(label) if score == "multilabel" else label).tolist()
            row["unit"] = f"u{i // 2 if 'per_unit' in rule else i}"
        found.append(row)
    return found
