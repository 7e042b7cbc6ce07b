"""Sends a request until it is answered, and turns a failure into an exception."""

import logging
import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    stop_after_delay,
    wait_random_exponential,
)

from coverset_client.errors import CoversetError, ServiceError, Unavailable, UnusableInput, error_of
from coverset_client.records import Named, Record, from_json, id_of, to_json

log = logging.getLogger("coverset_client")

CONNECT_SECONDS = 5.0
PAGE_SIZE = 500
_BACKOFF = wait_random_exponential(multiplier=0.2, min=0.1, max=5)


def path_to(collection: str, named: Named, rest: str = "") -> str:
    return f"/v1/{collection}/{quote(id_of(named), safe='')}{rest}"


def as_json(body: Any) -> dict[str, Any]:
    """Gives httpx's arguments for a JSON body. Unlike its own, these take NumPy's values and times."""
    return {"content": to_json(body).encode(), "headers": {"Content-Type": "application/json"}}


class Connection(ABC):
    """The part of a client that is the same whether it blocks or not."""

    _http: httpx.Client | httpx.AsyncClient

    def __init__(
        self,
        url: str | None = None,
        *,
        key: str | None = None,
        project: str | None = None,
        timeout: float = 120.0,
        retry_for: float = 30.0,
        **httpx_options: Any,
    ) -> None:
        """`url`, `key` and `project` default to COVERSET_URL, COVERSET_KEY and COVERSET_PROJECT.

        `timeout` is how many seconds the service may be silent, and `retry_for` how long a request is tried
        again. Other keywords, such as `verify`, go to httpx.
        """
        url = url or os.environ.get("COVERSET_URL", "")
        if not url.startswith(("http://", "https://")):
            raise UnusableInput(
                "Give the service's address, starting with http:// or https://, or set COVERSET_URL to it."
            )
        headers = dict(httpx_options.pop("headers", {}))
        if key := (key or os.environ.get("COVERSET_KEY", "")).strip():
            if not (key.isascii() and key.isprintable()):  # httpx would repeat the key in its error.
                raise UnusableInput("The key holds a line break or another character that no key has.")
            headers["Authorization"] = f"Bearer {key}"
        self.project = project or os.environ.get("COVERSET_PROJECT") or None
        if self.project:
            headers["Coverset-Project"] = self.project
        self.retry_for = retry_for
        patience = httpx.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS))
        self._http = self._open(base_url=url, headers=headers, timeout=patience, **httpx_options)

    @property
    def url(self) -> str:
        return str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.url}>"

    @abstractmethod
    def _open(self, **options: Any) -> httpx.Client | httpx.AsyncClient: ...

    @abstractmethod
    async def _exchange(self, request: httpx.Request, save_to: Path | None) -> httpx.Response:
        """Sends a request once. The body of a success goes to the file, if there is one."""

    @abstractmethod
    async def _sleep(self, seconds: float) -> None: ...

    async def _send(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
        is_repeatable: bool = True,
        save_to: Path | None = None,
        **arguments: Any,
    ) -> httpx.Response:
        """Unless `is_repeatable`, the request is sent again only if it has surely not been acted on."""
        params = {
            name: value.isoformat() if isinstance(value, date) else value
            for name, value in (query or {}).items()
            if value is not None
        }
        request = self._http.build_request(method, path, params=params, **arguments)
        if method != "GET":
            request.headers["Idempotency-Key"] = idempotency_key or uuid.uuid4().hex
        try:
            return await self._attempt(request, save_to)
        except Unavailable as failure:
            return await self._retry(request, save_to, failure, is_repeatable)

    async def _retry(
        self, request: httpx.Request, save_to: Path | None, first: Unavailable, is_repeatable: bool
    ) -> httpx.Response:
        may_be_stored = False

        def is_worth_another(error: BaseException) -> bool:
            nonlocal may_be_stored
            if isinstance(error, CoversetError):
                error.may_be_stored = may_be_stored = may_be_stored or error.may_be_stored
            return isinstance(error, Unavailable) and (is_repeatable or not may_be_stored)

        async for attempt in AsyncRetrying(
            sleep=self._sleep,
            retry=retry_if_exception(is_worth_another),
            stop=stop_after_delay(self.retry_for),
            wait=_pause,
            before_sleep=self._say_once,
            reraise=True,
        ):
            with attempt:
                if attempt.retry_state.attempt_number == 1:
                    raise first  # The time for retries starts now, however long that attempt took.
                reply = await self._attempt(request, save_to)
        return reply

    async def _attempt(self, request: httpx.Request, save_to: Path | None) -> httpx.Response:
        try:
            reply = await self._exchange(request, save_to)
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            failure = Unavailable(f"Coverset at {self.url} did not answer: {cause.rstrip('.')}.")
            failure.may_be_stored = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise failure from error
        if reply.status_code == httpx.codes.UNAUTHORIZED and "authorization" not in request.headers:
            (missing := error_of(reply)).add_note("Pass it as `key`, or set COVERSET_KEY.")
            raise missing
        if not reply.is_success:
            raise error_of(reply)
        return reply

    def _say_once(self, state: RetryCallState) -> None:
        if state.attempt_number == 1:
            log.warning("%s Trying again for up to %g seconds.", _failure(state), self.retry_for)

    async def _record(self, method: str, path: str, body: Any = None, **arguments: Any) -> Record:
        if body is not None:
            sent = as_json(body)
            arguments |= {**sent, "headers": sent["headers"] | arguments.get("headers", {})}
        reply = await self._send(method, path, **arguments)
        record: Record = from_json(content_of(reply))
        if "etag" in reply.headers:
            record["etag"] = reply.headers["etag"]
        return record

    async def _get(self, path: str, **query: Any) -> Record:
        return await self._record("GET", path, query=query)

    async def _pages(self, path: str, filters: Mapping[str, Any]) -> AsyncIterator[Record]:
        if "limit" in filters:
            raise UnusableInput("A list has no `limit`: it fetches pages as you go, so just stop iterating.")
        query = {"limit": PAGE_SIZE, **filters}
        while True:
            page = await self._get(path, **query)
            for item in page["items"]:
                yield item
            if page["next"] is None:
                return
            query["cursor"] = page["next"]


def content_of(reply: httpx.Response) -> Any:
    try:
        return reply.json()
    except ValueError:
        raise ServiceError(f"The reply from {reply.url.host} is not JSON. Check the address.") from None


def _failure(state: RetryCallState) -> Any:
    return state.outcome and state.outcome.exception()


def _pause(state: RetryCallState) -> float:
    failure: Unavailable = _failure(state)
    return _BACKOFF(state) + min(failure.retry_after, _BACKOFF.max)
