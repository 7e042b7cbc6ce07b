"""Registering, listing, testing and deleting webhooks."""

import base64
import secrets
from typing import Any

import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.errors import Refusal, invalid_field, quote
from app.feedback.tables import deliveries, events, webhooks
from app.feedback.webhooks import hosts
from app.feedback.webhooks.events import store
from app.feedback.webhooks.schemas import DeliveryView, NewWebhook, WebhookView, WebhookWithSecret
from app.settings import Settings
from app.storage.engine import Database
from app.storage.idempotency import Attempt
from app.storage.packing import from_json, to_json
from app.storage.paging import Page, Paging, page
from app.storage.record_keys import format_id, new_keys, parse_id, time_of

MAX_WEBHOOKS = 20
_DELIVERIES = sa.select(deliveries, events.c.type).join(events, events.c.key == deliveries.c.event)


class Webhooks:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._hosts = database, settings.webhook_hosts or ""

    def create(self, caller: Caller, new: NewWebhook) -> WebhookWithSecret:
        if objection := hosts.objection(new.url, self._hosts):
            raise invalid_field("url", objection)
        key, secret = new_keys().start, f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        with self._database.write(lock="webhooks") as connection:
            if (
                len(connection.execute(webhooks.select().where(visible(caller, webhooks))).all())
                >= MAX_WEBHOOKS
            ):
                raise Refusal(
                    "too_large", f"There are {MAX_WEBHOOKS} webhooks, which is the limit. Delete one first."
                )
            owner = {"key": key, "created_by": caller.name, "project": caller.project}
            wanted = to_json(list(dict.fromkeys(new.events)))
            connection.execute(webhooks.insert().values(**owner, url=new.url, events=wanted, secret=secret))
            return {**_view(self._row(caller, format_id("whk", key))), "secret": secret}

    def find(self, caller: Caller, paging: Paging) -> Page[WebhookView]:
        return page(
            self._database, webhooks.select().where(visible(caller, webhooks)), webhooks.c.key, paging, _view
        )

    def delete(self, caller: Caller, webhook_id: str, attempt: Attempt) -> None:
        with self._database.write(lock="webhooks") as connection:
            key = self._row(caller, webhook_id).key
            connection.execute(webhooks.delete().where(webhooks.c.key == key))
            connection.execute(deliveries.delete().where(deliveries.c.webhook == key))
            attempt.settle(connection)

    def test(self, caller: Caller, webhook_id: str, attempt: Attempt) -> DeliveryView:
        content = {"webhook_id": webhook_id}, "This is a test from Coverset. The webhook works."
        with self._database.write(lock="webhooks") as connection:
            (key,) = store(
                connection, caller, "webhook.test", lambda: content, [self._row(caller, webhook_id).key]
            )
            view = _delivery_view(connection.execute(_DELIVERIES.where(deliveries.c.key == key)).one())
            attempt.settle(connection, **view)
            return view

    def deliveries(self, caller: Caller, webhook_id: str, paging: Paging) -> Page[DeliveryView]:
        own = deliveries.c.webhook == self._row(caller, webhook_id).key
        return page(self._database, _DELIVERIES.where(own), deliveries.c.key, paging, _delivery_view)

    def _row(self, caller: Caller, webhook_id: str) -> sa.Row[*tuple[Any, ...]]:
        named = webhooks.c.key == parse_id("whk", webhook_id)
        if row := self._database.first(webhooks.select().where(named, visible(caller, webhooks))):
            return row
        raise Refusal("not_found", f"There is no webhook {quote(webhook_id)}.")


def _view(row: sa.Row[*tuple[Any, ...]]) -> WebhookView:
    return {
        "id": format_id("whk", row.key),
        "url": row.url,
        "events": from_json(row.events),
        "created_at": time_of(row.key),
        "created_by": row.created_by,
    }


def _delivery_view(row: sa.Row[*tuple[Any, ...]]) -> DeliveryView:
    return {
        "id": format_id("msg", row.key),
        "type": row.type,
        "created_at": time_of(row.key),
        "status": "pending" if row.due else "failed" if row.error else "delivered",
        "attempts": row.attempts,
        "last_attempt_at": row.tried and time_of(row.tried),
        "next_attempt_at": row.due and time_of(row.due),
        "response_status": row.response_status,
        "error": row.error,
    }
