"""Selects the columns of a table that hold the fields which the request needs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from app.conformal.scores import SCORE_TYPES
from app.errors import Refusal, invalid_field, quote, quote_all
from app.inputs.classes import Classes
from app.inputs.files import labels, names, row_order
from app.inputs.files.columns import PEEKED_COLUMNS, ByClass, Columns
from app.inputs.files.missing import missing_columns
from app.inputs.files.options import Mapped
from app.inputs.layout import Layout
from app.inputs.rows import OUTPUT_FIELDS
from app.inputs.spelling import plain

FIELDS = (*OUTPUT_FIELDS, "label", "id", "group", "unit", "weight", "metadata", row_order.FIELD)


@dataclass
class Selection:
    output: str
    """The field that a classifier's numbers come in, which may be `logits`."""
    single: dict[str, int] = field(default_factory=dict)
    """The fields that have one column."""
    by_class: ByClass = field(default_factory=dict)
    """The outputs, where each class has a column. With two classes, one of them may be enough."""
    flags: ByClass = field(default_factory=dict)
    """The labels of `multilabel`, where each class has a column of 0 and 1."""


def select(columns: Columns, layout: Layout) -> Selection:
    """Refuses a table that lacks any field, naming all that it lacks."""
    score, needs = layout.score, layout.procedure.needs
    chosen = Selection(score.reads[0])
    missing = _select_outputs(columns, chosen, score.reads, layout.classes, score.sums_to_one)
    required = {
        "label": layout.labelled,
        "weight": "weight" in needs,
        "group": "group" in needs,
        "unit": layout.labelled and "unit" in needs,
    }
    optional = {"id": True, "group": True, "unit": True, "metadata": not layout.labelled}
    if layout.labelled and score.several_labels:
        known = layout.classes or (Classes(list(chosen.by_class), False) if chosen.by_class else None)
        chosen.flags = label_flags(columns, known)
        required["label"] = not chosen.flags
    for name in dict.fromkeys(name for wanted in (required, optional) for name in wanted if wanted[name]):
        if (column := columns.find_or_infer(name)) is not None:
            chosen.single[name] = column
        elif required.get(name):
            missing.append(name)
    if missing:
        remarks = _remarks(columns, layout) if set(missing) & set(score.reads) else ()
        raise missing_columns(columns, missing, layout.classes, score.task, " ".join(remarks))
    return chosen


def label_flags(columns: Columns, classes: Classes | None) -> ByClass:
    """Takes the columns of 0 and 1 that stand for a list of labels; empty if one column holds the lists."""
    if "label" in columns.mapping or columns.find("label") is not None or classes is None:
        return columns.mapped_by_class("label", classes)
    return columns.whole_family(names.FAMILIES["label"][0], classes) or columns.whole_family(None, classes)


def _select_outputs(
    columns: Columns, chosen: Selection, reads: tuple[str, ...], classes: Classes | None, sums_to_one: bool
) -> list[str]:
    """Returns the fields that have no column."""
    if reads[0] not in names.FAMILIES:
        found = {name: columns.find_or_infer(name) for name in reads}
        chosen.single |= {name: column for name, column in found.items() if column is not None}
        return [name for name in reads if name not in chosen.single]
    outputs = ["probabilities", "logits"] if reads == ("probabilities",) else list(reads)
    if len(mapped := [name for name in outputs if columns.mapping.get(name)]) > 1:
        raise invalid_field("columns", "maps both probabilities and logits; map one of them")
    is_binary = sums_to_one and classes is not None and len(classes) == 2
    for name in mapped or [name for name in outputs if name not in columns.mapping]:
        held = per_class_columns(columns, name, classes, is_binary)
        if isinstance(held, int) and is_binary and classes:
            held = _named_for_a_class(columns, held, name, classes) or held
        if held != {}:
            chosen.output = name
            if isinstance(held, int):
                chosen.single[name] = held
            else:
                chosen.by_class = held
            return []
    return list(reads)


def per_class_columns(columns: Columns, name: str, classes: Classes | None, is_binary: bool) -> int | ByClass:
    """Takes the one column that holds a field for all classes, or one for each; empty if there is neither."""
    if mapped := columns.mapped_by_class(name, classes):
        return mapped
    if (single := columns.find(name)) is not None:
        return single
    usual, *others = names.FAMILIES[name]
    for pattern in (usual, None, *others):
        if pattern is None and (name == "logits" or _plain_columns_are_labels(columns, classes)):
            continue
        if family := columns.whole_family(pattern, classes):
            if name == "logits":
                _refuse_other_logits(columns)
            return family
    if (single := columns.infer(name)) is not None:
        return single
    # Beside another of its family, a column that matches a class may do so by chance, as p1 does beside p2.
    is_alone = sum(names.class_in(header, name) is not None for header in columns.table.names) == 1
    partial = _partial_families(columns, name, classes) if is_binary and is_alone else []
    return {its_class: columns.take(i) for family in partial for its_class, i in family.items()}


def _plain_columns_are_labels(columns: Columns, classes: Classes | None) -> bool:
    """Columns that are named as the classes hold the truth if all are 0 or 1, and others hold outputs."""
    fields = ("probabilities", "logits")
    usual = {name for field in fields for name in (field, *names.ALIASES[field])}
    headers = [columns.table.names[i] for i in columns.unused()]
    if not any(plain(h) in usual or any(names.class_in(h, field) for field in fields) for h in headers):
        return False
    family = columns.families(None, classes).get("", {})
    first_rows = columns.table.peek(sorted(family.values())[:PEEKED_COLUMNS])
    return bool(first_rows) and all(map(labels.holds_flags, first_rows.values()))


def _refuse_other_logits(columns: Columns) -> None:
    """Probabilities that miss a class do not sum to 1, but logits would give no such sign."""
    for header in (columns.table.names[i] for i in columns.unused()):
        if (its_class := names.class_in(header, "logits")) and plain(its_class) not in names.STATISTICS:
            message = f"holds the logits of {quote(its_class)}, which is not one of the classes. Remove it"
            raise columns.fault(message, header)


def _partial_families(columns: Columns, name: str, classes: Classes | None) -> list[ByClass]:
    families = (columns.families(pattern, classes) for pattern in names.FAMILIES[name])
    return [family for by_prefix in families for family in by_prefix.values() if family]


def _named_for_a_class(columns: Columns, column: int, name: str, classes: Classes) -> ByClass:
    """One column of numbers is the second class's, unless its name says otherwise."""
    header = columns.table.names[column]
    if plain(header) == name:
        return {}
    if (position := classes.find_in_header(names.class_in(header, name) or header)) is not None:
        return {classes.texts[position]: column}
    first, second = (f" {' '.join(names.words(text))} " for text in classes.texts)
    words = f" {' '.join(names.words(header))} "
    # A number in a name is more often a fold's or a model's than a class's.
    is_about_classes = not first.strip().isdigit() or set(words.split()) <= {first.strip(), *names.GENERIC}
    if first in words and second not in words and is_about_classes:
        either = (f'columns={{"{name}": {{"{text}": "{header}"}}}}' for text in classes.texts)
        raise columns.fault(
            f"seems to be named for the class {quote(classes.names[0])}, but a lone column is taken for the "
            f"second class. Say whose it is, with the field {' or '.join(either)}",
            header,
        )
    return {}


def _remarks(columns: Columns, layout: Layout) -> Iterator[str]:
    """Yields sentences that may explain why the outputs were not found."""
    reads, classes = layout.score.reads, layout.classes
    if classes and (partial := _partial_families(columns, reads[0], classes)):
        best = max(partial, key=len)
        yield f"It lacks the {reads[0]} of {quote_all([text for text in classes.texts if text not in best])}."
    # The first score for each set of fields, since the others need the same columns.
    scores = {score.reads: score for score in reversed(SCORE_TYPES.values())}
    suited = []
    # A classifier's file often has a column y_pred as well, which does not make it a regression's.
    may_be_numbers = layout.score.task == "regression" or "prediction" in map(plain, columns.table.names)
    mapping: dict[str, Mapped] = {} if may_be_numbers else {"prediction": None}
    for its_reads, score in reversed(scores.items()):
        with suppress(Refusal):
            if not _select_outputs(
                Columns(columns.table, mapping, FIELDS), Selection(""), its_reads, None, False
            ):
                suited += [score.model_fields["name"].default] * (its_reads != reads)
    if suited:
        yield f"These columns suit the score {' or '.join(suited)}, not {layout.score.name}."
