"""The two clients. They differ only in how they wait."""

import asyncio
import time
from contextlib import aclosing, closing
from pathlib import Path
from typing import Any, Self

import httpx

from coverset_client.administration import Administration
from coverset_client.auditing import Auditing
from coverset_client.modelling import Modelling
from coverset_client.twins import Blocking


class Client(Modelling, Auditing, Administration, Blocking):
    """Calls a Coverset service. Threads may share one client.

    It never works an answer out by itself, since such an answer would have no record.
    """

    _http: httpx.Client

    def _open(self, **options: Any) -> httpx.Client:
        return httpx.Client(**options)

    async def _exchange(self, request: httpx.Request, save_to: Path | None) -> httpx.Response:
        with closing(self._http.send(request, stream=True)) as reply:
            if save_to and reply.is_success:
                with save_to.open("wb") as file:
                    file.writelines(reply.iter_bytes())
            else:
                reply.read()
        return reply

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Modelling, Auditing, Administration):
    """Has the calls of `Client`, for asyncio: await each, and use `async for` on lists."""

    _http: httpx.AsyncClient

    def _open(self, **options: Any) -> httpx.AsyncClient:
        return httpx.AsyncClient(**options)

    async def _exchange(self, request: httpx.Request, save_to: Path | None) -> httpx.Response:
        async with aclosing(await self._http.send(request, stream=True)) as reply:
            if save_to and reply.is_success:
                with save_to.open("wb") as file:
                    async for piece in reply.aiter_bytes():
                        file.write(piece)
            else:
                await reply.aread()
        return reply

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
