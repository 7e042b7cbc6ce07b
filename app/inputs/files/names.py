"""The names that tools give to columns and to the parts of a cell. A new layout is an entry here."""

import re

# Columns that stand for a field if none has the field's own name.
ALIASES = {
    "label": ("y_true",),
    "prediction": ("y_pred", ".pred"),
    "lower": (".pred_lower",),
    "upper": (".pred_upper",),
    "probabilities": ("probability", "y_prob", "y_proba", "probs", "proba"),
    "logits": ("logit",),
}
# Words for a field that are too vague to act on. They only make a message's suggestion better.
SYNONYMS = {
    "label": ("truth", "actual", "target", "true_label", "ground_truth", "observed", "true", "gold", "y"),
    "prediction": (
        "pred",
        "predict",
        "predicted",
        "predictions",
        "yhat",
        "y_hat",
        "forecast",
        "estimate",
        "mean",
    ),
    "scale": ("std", "sigma", "sd", "stddev", "spread", "uncertainty"),
    "lower": ("lo", "low", "min", "lwr", "lb"),
    "upper": ("hi", "high", "max", "upr", "ub"),
    "probabilities": ("probs", "prob", "scores", "score", "confidences", "confidence", "softmax"),
    "group": ("segment", "cohort", "stratum"),
    "weight": ("weights", "w"),
    "prediction_id": ("pred_id",),
    "item_id": ("id",),
}


def _family(prefixes: str, rest: str = r"[_ ](.+)") -> re.Pattern[str]:
    return re.compile(rf"({prefixes}){rest}", re.IGNORECASE | re.DOTALL)


# Columns with one class each: a pattern's groups are the family's prefix and the class. Earlier ones win.
FAMILIES = {
    "probabilities": (
        _family("p|prob|proba|probability"),
        _family("probs|probabilities|y_prob|y_proba"),
        _family(r"\.pred", r"_(?!(?:class|lower|upper)$)(.+)"),  # tidymodels
        _family("p", r"(\d+)"),  # H2O
    ),
    "logits": (_family("logit|logits"),),
    "scores": (_family("s|score"),),
    "label": (_family("label|y_true|true|y"),),
}
# What follows a family's prefix in columns of statistics, such as p_value.
STATISTICS = frozenset("value values val adj adjusted max min mean sum total scale bias".split())  # noqa: SIM905
# Words that say only that a column holds a class's number.
GENERIC = frozenset("p prob proba probability pred predicted score logit class is of y".split())  # noqa: SIM905

# What pandas, R and tidymodels call the row numbers that they add.
INDEX = re.compile(r"|Unnamed: 0|__index_level_\d+__|\.\.\.1|\.row")
# A column, or a part of a cell, that may list the classes in the order of that row's numbers.
ROW_CLASSES = re.compile(r"label|class|categor|names|indices|idx|order|predicted|rank|top", re.IGNORECASE)
SURELY_ROW_CLASSES = ("labels", "classes", "class_names", "displaynames")
ROW_NUMBERS = ("scores", "probabilities", "probs", "confidences", "logits")
# The keys of an entry such as {"label": "cat", "prob": 0.9}.
ENTRY_CLASS = ("label", "class", "class_name", "name")
ENTRY_NUMBER = ("score", "prob", "probability", "confidence", "logit")


def words(name: str) -> list[str]:
    """Splits a name into its runs of letters and of digits, in lower case."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def class_in(name: str, field: str) -> str | None:
    """Returns the class that a column such as p_cat is named for, if it is in a family of the field."""
    matches = (pattern.fullmatch(name.strip()) for pattern in FAMILIES.get(field, ()))
    return next((match[2] for match in matches if match), None)


def hints_at(name: str, field: str) -> bool:
    """Whether a column's name holds a word for the field."""
    synonyms = {field, *SYNONYMS.get(field, ())}
    return "_".join(words(name)) in synonyms or not (synonyms - {"y"}).isdisjoint(words(name))
