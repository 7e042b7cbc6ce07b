"""Words the refusal of a table that lacks columns, and suggests a mapping that is likely to work."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa

from app.conformal.scores import Task
from app.errors import Refusal
from app.inputs.classes import Classes
from app.inputs.files import cells, names, outputs
from app.inputs.files.columns import Columns
from app.inputs.spelling import plain

ROWS = 200
_LAST_WORD = re.compile(r"[^\W_]*$")
Kind = Literal["fractions", "numbers", "integers", "nested", "texts"]
_PER_CLASS = ("probabilities", "scores")
_NUMERIC: tuple[Kind, ...] = ("numbers", "fractions", "integers")


def missing_columns(
    columns: Columns, missing: Sequence[str], classes: Classes | None, task: Task, remark: str = ""
) -> Refusal:
    mapping = suggest(columns, missing, classes, task)
    as_json = msgspec.json.format(msgspec.json.encode(columns.mapping | mapping), indent=0).decode()
    sentences = [
        f"has no column for the {', nor for the '.join(missing)}.",
        columns.listed(),
        remark,
        f"If that is what they hold, send the field columns={as_json[:2000]}." * bool(mapping),
    ]
    for field in missing:
        if field in _PER_CLASS:
            sentences.append(
                f"The {field} may be one column for each class, named like {field[0]}_cat, or one column of "
                "lists. Columns that are named just as the classes are found if you send `classes`."
            )
        elif field not in mapping:
            sentences.append(f'Add the {field}, or map it with the field columns={{"{field}": "its name"}}.')
    return columns.fault(" ".join(filter(None, sentences)))


def suggest(columns: Columns, missing: Sequence[str], classes: Classes | None, task: Task) -> dict[str, Any]:
    """Guesses a mapping from the unused columns' names, and then from what their first rows hold."""
    table = columns.table
    first_rows = columns.peek_unused()
    free = {table.names[i]: _kind(column[:ROWS]) for i, column in first_rows.items()}
    free = {name: kind for name, kind in free.items() if plain(name) not in names.SYNONYMS}
    mapping: dict[str, Any] = {}
    for by_name in (True, False):
        for field in [field for field in missing if field not in mapping]:
            fitting = [name for kind in _kinds_of(field, task) for name in free if free[name] == kind]
            if field == "label":
                fitting = [name for name in fitting if not names.hints_at(name, "prediction")]
            if field in _PER_CLASS:
                found = _outputs(fitting, free, classes) if by_name else None
            elif by_name:
                found = next((name for name in fitting if names.hints_at(name, field)), None)
            else:
                others = [other for other in names.SYNONYMS if other != field]
                found = next((n for n in fitting if not any(names.hints_at(n, o) for o in others)), None)
            if found:
                mapping[field] = found
                for name in found.values() if isinstance(found, dict) else [found]:
                    del free[name]
    lists = [first_rows[i] for i in first_rows if table.names[i] == mapping.get("probabilities")]
    if lists and any(type(n) is float and not 0 <= n <= 1 for n in outputs.first_list(lists[0])):
        mapping["logits"] = mapping.pop("probabilities")
    return mapping


def _kinds_of(field: str, task: Task) -> tuple[Kind, ...]:
    """Returns the kinds of value that the field's column may hold, the likeliest first."""
    if field in _PER_CLASS:
        return ("nested", "fractions", "numbers") if field == "scores" else ("nested", "fractions")
    if field == "label" and task == "multilabel":
        return ("nested",)
    is_name = field in ("group", "unit", "prediction_id", "item_id")
    return ("texts", "integers") if is_name or (field == "label" and task != "regression") else _NUMERIC


def _kind(column: Any) -> Kind:
    try:
        numbers = cells.numbers(column, cells.in_column(""))
    except Refusal:
        is_bracketed = cells.is_text(column) and str(column[0].as_py()).lstrip().startswith(("[", "{"))
        return "nested" if is_bracketed or pa.types.is_nested(column.type) else "texts"
    if (numbers == np.floor(numbers)).all():
        return "integers"
    return "fractions" if 0 <= numbers.min() <= numbers.max() <= 1 else "numbers"


def _outputs(fitting: list[str], kinds: dict[str, Kind], classes: Classes | None) -> Any:
    if nested := [name for name in fitting if kinds[name] == "nested"]:
        return next((name for name in nested if names.hints_at(name, "probabilities")), nested[0])
    if len(fitting) < 2:
        return fitting[0] if fitting and (classes is None or len(classes) == 2) else None
    # What the names share at either end, as in out_cat and out_dog, is no part of a class.
    start = _shared_start(fitting)
    start = start.rstrip("0123456789") if start[-1:].isdigit() else start
    if not all(name[len(start) :].isdigit() for name in fitting):
        start = _LAST_WORD.sub("", start)
    end = _LAST_WORD.sub("", _shared_start([name[::-1] for name in fitting]))
    by_class = {name[len(start) : len(name) - len(end)]: name for name in fitting}
    if classes is None:
        return by_class
    named = {classes.find_in_header(its_class): name for its_class, name in by_class.items()}
    if all(position in named for position in range(len(classes))):
        return {text: named[position] for position, text in enumerate(classes.texts)}
    return dict(zip(classes.texts, fitting, strict=True)) if len(fitting) == len(classes) else None


def _shared_start(texts: Sequence[str]) -> str:
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in alike)
