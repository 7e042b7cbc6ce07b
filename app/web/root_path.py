"""Serving under a sub-path, such as https://host/coverset/.

A request may arrive with the root path or without it. The rest of the code knows only our own paths, such as
/v1/keys: the root path is taken off here, and put on again in every address that we hand out.
"""

import re
from collections.abc import Sequence

from fastapi import FastAPI
from fastapi.requests import HTTPConnection
from starlette.datastructures import MutableHeaders
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send


def root_of(request: HTTPConnection) -> str:
    """Returns the prefix that turns one of our own paths into a public address; empty without a sub-path."""
    root: str = request.app.state.root_path
    return root


class RootPath:
    def __init__(self, root: str, own_paths: Sequence[re.Pattern[str]]) -> None:
        self._root, self._own_paths = root, own_paths

    def remove(self, path: str) -> str:
        """Takes the root off a path, but only if what is left is one of our own paths.

        Our paths may start with the root too: under /v1, both /v1/keys and /v1/v1/keys can arrive.
        """
        if path == self._root:
            return path if self._is_own(path) else "/"
        rest = path.removeprefix(self._root)
        return rest if rest != path and self._is_own(rest) else path

    def _is_own(self, path: str) -> bool:
        return any(pattern.fullmatch(path) for pattern in self._own_paths)


def install(api: FastAPI, root: str, *served_elsewhere: re.Pattern[str]) -> RootPath | None:
    """Call this once `api` has all of its routes. Gives None if there is no sub-path to take off."""
    api.state.root_path = root
    if not root:
        return None
    api.add_middleware(_UnderRoot, root)
    routes = [route for route in api.routes if isinstance(route, Route | Mount)]
    return RootPath(root, [*served_elsewhere, *(route.path_regex for route in routes)])


class _UnderRoot:
    """Tells FastAPI of the root, for /docs and the OpenAPI document, and puts it before every `Location`."""

    def __init__(self, app: ASGIApp, root: str) -> None:
        self._app, self._root = app, root

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_root(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if headers.get("location", "").startswith("/"):
                    headers["location"] = self._root + headers["location"]
            await send(message)

        if scope["type"] == "http":
            # ASGI wants the root in both. The scope is not copied, since the metrics read the route from it.
            scope.update(root_path=self._root, path=self._root + scope["path"])
        await self._app(scope, receive, send_with_root)
