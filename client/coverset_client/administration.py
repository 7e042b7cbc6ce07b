"""The calls that manage keys, webhooks, projects and erasures, and that probe the service."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from coverset_client.connection import Connection, path_to
from coverset_client.errors import Unavailable
from coverset_client.records import Named, Record
from coverset_client.twins import call, listing


class Administration(Connection):
    @call
    async def create_key(self, /, name: str, scopes: Sequence[str], **fields: Any) -> Record:
        """Makes a key, whose `secret` is shown this once."""
        body = {"name": name, "scopes": scopes, **fields}
        return await self._record("POST", "/v1/keys", body, is_repeatable=False)

    @listing
    def keys(self) -> AsyncIterator[Record]:
        return self._pages("/v1/keys", {})

    @call
    async def revoke_key(self, key: Named) -> None:
        await self._send("DELETE", path_to("keys", key))

    @call
    async def create_webhook(self, url: str, events: Sequence[str]) -> Record:
        """Makes a webhook, whose `secret` is shown this once."""
        return await self._record("POST", "/v1/webhooks", {"url": url, "events": events}, is_repeatable=False)

    @listing
    def webhooks(self) -> AsyncIterator[Record]:
        return self._pages("/v1/webhooks", {})

    @call
    async def test_webhook(self, webhook: Named) -> Record:
        """Queues a test event, and gives its delivery."""
        return await self._record("POST", path_to("webhooks", webhook, "/test"))

    @listing
    def deliveries(self, webhook: Named) -> AsyncIterator[Record]:
        return self._pages(path_to("webhooks", webhook, "/deliveries"), {})

    @call
    async def delete_webhook(self, webhook: Named) -> None:
        await self._send("DELETE", path_to("webhooks", webhook))

    @call
    async def put_project(self, /, project: str, *, dry_run: bool = False, **fields: Any) -> Record:
        """Makes a project, or sets its `keep_days`."""
        return await self._record("PUT", path_to("projects", project), fields, query={"dry_run": dry_run})

    @listing
    def projects(self) -> AsyncIterator[Record]:
        return self._pages("/v1/projects", {})

    @call
    async def erase(self, /, *, dry_run: bool = False, **person: Any) -> Record:
        """Erases one person for good, by `unit` or by `item_id`. A dry run only counts."""
        return await self._record("POST", "/v1/erasures", person, query={"dry_run": dry_run})

    @listing
    def erasures(self) -> AsyncIterator[Record]:
        return self._pages("/v1/erasures", {})

    @call
    async def metrics(self) -> str:
        """Gives the metrics in Prometheus's text format."""
        return (await self._send("GET", "/metrics")).text

    async def _passes(self, probe: str) -> bool:
        try:
            await self._attempt(self._http.build_request("GET", probe), None)
        except Unavailable:
            return False
        return True

    @call
    async def is_alive(self) -> bool:
        """Asks once whether the service's process runs."""
        return await self._passes("/healthz")

    @call
    async def is_ready(self) -> bool:
        """Asks once whether the service can record answers."""
        return await self._passes("/readyz")
