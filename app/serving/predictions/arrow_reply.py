"""Writes predictions as an Arrow stream, with a column for each field and no object for each item."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from app.conformal.policy import ACTIONS, CONDITIONS, EMPTY
from app.inputs.layout import Layout
from app.serving.predictions.answered import AnsweredItems
from app.web.replies import encode

TYPE = b"content-type", b"application/vnd.apache.arrow.stream"


def write(answered: AnsweredItems, ids: Sequence[str], about: Mapping[str, Any]) -> bytes:
    """`about` holds the reply's other fields, which go into the schema's metadata as JSON text."""
    procedure, layout = answered.calibration.procedure, answered.calibration.layout
    if procedure.uncalibrated is not None:
        about = {**about, "uncalibrated": layout.spell(procedure.uncalibrated)}
    metadata = {name: encode(value) for name, value in about.items()}
    table, sink = pa.table(_columns(answered, ids), metadata=metadata), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _columns(answered: AnsweredItems, ids: Sequence[str]) -> dict[str, Any]:
    """The columns depend on the model and the request alone, so that the replies of one run can be joined."""
    count, item_ids, checked = len(ids), answered.items.ids, answered.spot_checks
    columns = {
        "id": pa.array(ids, pa.string()),
        "item_id": pa.array(item_ids, pa.string()) if item_ids else pa.nulls(count, pa.string()),
        **_region(answered),
        "condition": pa.array(CONDITIONS).take(answered.verdicts["condition"]),
        "action": pa.array(ACTIONS).take(answered.verdicts["action"]),
        "best_guess": _best_guesses(answered),
        "spot_check": pa.array(np.zeros(count, bool) if checked is None else checked),
        "by_alpha": _by_alpha(answered),
    }
    if answered.with_p_values:
        p_values = answered.calibration.procedure.p_values(answered.items)
        columns["p_values"] = _lists(np.full(count, p_values.shape[1]), pa.array(p_values.ravel()))
    return columns


def _lists(sizes: Any, members: Any) -> Any:
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(sizes)), members)


def _labels(labels: Sequence[Any], layout: Layout) -> Any:
    if layout.has_offers:  # Candidates may mix texts and integers, and a column has one type.
        return pa.array([label if label is None else str(label) for label in labels], pa.string())
    return pa.array(labels, pa.array(layout.class_names[:1] or [0.0]).type)


def _region(answered: AnsweredItems) -> dict[str, Any]:
    layout, regions, sizes = answered.calibration.layout, answered.regions, answered.verdicts["size"]
    if layout.score.task == "regression":
        is_empty = answered.verdicts["condition"] == EMPTY
        ends = {"lower": regions[:, 0], "upper": regions[:, 1], "closed": regions[:, 2] != 0}
        return {name: pa.array(end, mask=is_empty) for name, end in ends.items()} | {"width": pa.array(sizes)}
    if layout.has_offers:
        members = _labels([label for labels in answered.sets()[0] for label in labels], layout)
    else:
        members = _labels(layout.class_names, layout).take(np.flatnonzero(regions) % layout.width)
    sizes = sizes.astype(np.int64)
    return {"set": _lists(sizes, members), "size": pa.array(sizes)}


def _best_guesses(answered: AnsweredItems) -> Any:
    guesses = [None] * len(answered.items)
    for row, guess in answered.best_guesses():
        guesses[row] = guess
    return _labels(guesses, answered.calibration.layout)


def _by_alpha(answered: AnsweredItems) -> Any:
    def level(each: AnsweredItems, alpha: float) -> Any:
        parts = {"alpha": pa.array(np.full(len(each.items), alpha)), **_region(each)}
        return pa.StructArray.from_arrays(list(parts.values()), list(parts))

    count, alphas = len(answered.items), map(float, answered.revision.extra_alphas)
    levels = list(map(level, answered.other_answers(), alphas))
    if not levels:
        return pa.nulls(count, pa.list_(level(answered[:1], 0.0).type))
    by_item = np.arange(count * len(levels)).reshape(len(levels), count).T.ravel()
    return _lists(np.full(count, len(levels)), pa.concat_arrays(levels).take(by_item))
