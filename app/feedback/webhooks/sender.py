"""Delivering events. Each webhook has a thread of its own while it has work, so a dead one holds up no other.

A process claims a delivery by moving its time on, before it sends it. So no other process sends it too, and
if this one dies, the delivery falls due again.
"""

import asyncio
import logging
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import httpx
import sqlalchemy as sa
from standardwebhooks import Webhook

from app.feedback.tables import deliveries, events, webhooks
from app.feedback.webhooks import hosts
from app.settings import Settings
from app.storage.engine import Database
from app.storage.failures import Unavailable
from app.storage.record_keys import KEYS_A_SECOND, format_id, key_aged
from app.web.loopback import is_loopback

# httpx would log each URL, which for a chat tool is the credential.
logging.getLogger("httpx").setLevel(logging.WARNING)

TIMEOUT_SECONDS = 10
CLAIM_SECONDS = TIMEOUT_SECONDS + 5
LONGEST_WAIT_SECONDS = 900
GIVE_UP_AFTER = timedelta(days=7)
SHOWN_FOR = timedelta(days=14)


def _in(seconds: int) -> int:
    return key_aged(timedelta()) + seconds * KEYS_A_SECOND


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Sender:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._hosts = database, settings.webhook_hosts or ""
        self._threads: dict[int, threading.Thread] = {}

    def start_due(self) -> None:
        self._threads = {key: thread for key, thread in self._threads.items() if thread.is_alive()}
        for (key,) in self._database.rows(
            sa.select(deliveries.c.webhook).where(deliveries.c.due <= _in(0)).distinct()
        ):
            if key not in self._threads:
                self._threads[key] = threading.Thread(target=self._send_due, args=[key], daemon=True)
                self._threads[key].start()

    def forget_old(self) -> None:
        cutoff = key_aged(SHOWN_FOR)
        if self._database.first(sa.select(events.c.key).where(events.c.key < cutoff).limit(1)):
            with self._database.write() as connection:
                for table in (deliveries, events):
                    connection.execute(table.delete().where(table.c.key < cutoff))

    def _send_due(self, webhook: int) -> None:
        """Stops at the first failure, so that a dead receiver is tried at a gentle pace."""
        with suppress(Unavailable):  # The database has logged it, and the claim will lapse.
            while delivery := self._claim(webhook):
                objection = hosts.objection(delivery.url, self._hosts)
                status, error = (None, f"The URL {objection}.") if objection else asyncio.run(_post(delivery))
                is_over = not error or delivery.key < key_aged(GIVE_UP_AFTER)
                due = None if is_over else _in(min(2**delivery.attempts, LONGEST_WAIT_SECONDS))
                with self._database.write() as connection:
                    own = deliveries.update().where(deliveries.c.key == delivery.key)
                    connection.execute(own.values(due=due, response_status=status, error=error))
                if error:
                    return

    def _claim(self, webhook: int) -> sa.Row[*tuple[Any, ...]] | None:
        query = sa.select(*deliveries.c["key", "attempts"], events.c.body, *webhooks.c["url", "secret"])
        query = query.join(events, events.c.key == deliveries.c.event).join(
            webhooks, webhooks.c.key == deliveries.c.webhook
        )
        is_due = deliveries.c.webhook == webhook, deliveries.c.due <= _in(0)
        with self._database.write(lock=f"webhook {webhook}") as connection:
            if found := connection.execute(
                query.where(*is_due).order_by(*deliveries.c["due", "key"]).limit(1)
            ).first():
                claimed = {"attempts": found.attempts + 1, "tried": _in(0), "due": _in(CLAIM_SECONDS)}
                connection.execute(deliveries.update().where(deliveries.c.key == found.key).values(claimed))
            else:  # These are left if an event and its webhook's deletion came together.
                connection.execute(deliveries.delete().where(*is_due))
            return found


async def _post(delivery: sa.Row[*tuple[Any, ...]]) -> tuple[int | None, str | None]:
    """Gives the reply's status, and what went wrong. Nothing else of the reply is read, or quoted."""
    name, now = format_id("msg", delivery.key), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "user-agent": "Coverset",
        "webhook-id": name,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(delivery.secret).sign(name, now, delivery.body),
    }
    uses_proxy = not is_loopback(httpx.URL(delivery.url).host)
    try:
        # The one timeout is for the whole exchange, so that a receiver cannot stretch it by trickling.
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            httpx.AsyncClient(verify=_certificates(), timeout=None, trust_env=uses_proxy) as client,
            client.stream("POST", delivery.url, content=delivery.body, headers=headers) as reply,
        ):
            remark = " Redirects are not followed." * reply.is_redirect
            return (
                reply.status_code,
                None if reply.is_success else f"The receiver answered {reply.status_code}.{remark}",
            )
    except TimeoutError:
        return None, f"The receiver did not answer within {TIMEOUT_SECONDS} seconds."
    except httpx.ConnectError:
        return None, "The receiver could not be reached, or its certificate is not trusted."
    except (httpx.HTTPError, httpx.InvalidURL):
        return None, "The connection broke, or the reply was not HTTP."
