"""Storing an event, with a delivery for each webhook that wants it."""

import re
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any

import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.feedback.tables import deliveries, events, webhooks
from app.feedback.webhooks.schemas import EventType
from app.inputs.spelling import text_of
from app.serving.predictors.predictor import Revision
from app.storage.packing import from_json, to_json
from app.storage.record_keys import new_keys, time_of
from app.storage.tables import DEFAULT_PROJECT

MAX_SHOWN = 200
# A space of no width inside a mention or a link keeps every chat tool from acting on it.
_ACTIVE = re.compile(r"@|\](?=[(\[])|:(?=//)")

Content = Callable[[], tuple[Mapping[str, Any], str]]
"""Gives an event's data and its text."""


def literal(value: object) -> str:
    """Shows a user's text as code, in a way that neither Slack's markup, Markdown nor HTML can act on."""
    text = "".join(c if c.isprintable() else " " for c in text_of(value)[:MAX_SHOWN].replace("`", "'"))
    return "`" + _ACTIVE.sub("\\g<0>\u200b", escape(text.replace("\\", "/"), quote=False)) + "`"


def emit(connection: sa.Connection, caller: Caller, kind: EventType, content: Content) -> None:
    """Call this in the transaction that stores the event's cause."""
    found = connection.execute(sa.select(*webhooks.c["key", "events"]).where(visible(caller, webhooks)))
    if wanting := [row.key for row in found if kind in from_json(row.events)]:
        store(connection, caller, kind, content, wanting)


def store(
    connection: sa.Connection, caller: Caller, kind: EventType, content: Content, to: Sequence[int]
) -> Sequence[int]:
    """Returns the keys of the deliveries."""
    (data, text), (key, *keys) = content(), new_keys(1 + len(to))
    if caller.project != DEFAULT_PROJECT:
        data, text = {**data, "project": caller.project}, f"{literal(caller.project)}: {text}"
    body = to_json({"type": kind, "timestamp": time_of(key), "data": data, "text": text})
    connection.execute(events.insert().values(key=key, type=kind, body=body))
    rows = [
        {"key": k, "webhook": w, "event": key, "attempts": 0, "due": key}
        for k, w in zip(keys, to, strict=True)
    ]
    connection.execute(deliveries.insert(), rows)
    return keys


def announce_revision(connection: sa.Connection, caller: Caller, revision: Revision) -> None:
    by = f" by {literal(revision.created_by)}" if revision.created_by else ""
    text = (
        f"Revision {revision.number} of {literal(revision.predictor)} was made{by}. It serves the model "
        f"{literal(revision.model_version)} with {literal(revision.calibration_id)}."
    )
    data = {"predictor": revision.predictor, **revision.view(), "policy": revision.policy.model_dump()}
    emit(connection, caller, "revision.created", lambda: (data, text))
