"""Lets each call be written once, as a coroutine, and serve both `Client` and `AsyncClient`.

A blocking client's coroutines wait by blocking, and so never suspend. One `send` therefore runs such a
coroutine to its end, with no event loop. That also works inside a notebook, which has a loop of its own.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

P = ParamSpec("P")
T = TypeVar("T")


class Blocking:
    """Marks the client whose calls give their results at once."""


def finish(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("A blocking client's coroutine must never suspend.")


def _iterate(items: Any) -> Iterator[Any]:
    while True:
        try:
            yield finish(anext(items))
        except StopAsyncIteration:
            return


class _Twin:
    def __init__(self, work: Callable[..., Any], block: Callable[[Any], Any]) -> None:
        @wraps(work)
        def blocking(*arguments: Any, **keywords: Any) -> Any:
            return block(work(*arguments, **keywords))

        self._work, self._blocking = work, blocking

    def _bound(self, client: object, owner: type) -> Any:
        function = self._blocking if issubclass(owner, Blocking) else self._work
        return function if client is None else MethodType(function, client)


class call(_Twin, Generic[P, T]):
    """Decorates a coroutine method. On a blocking client it gives its result."""

    def __init__(self, work: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        super().__init__(work, finish)

    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: object, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, client: object, owner: type) -> Any:
        return self._bound(client, owner)


class listing(_Twin, Generic[P, T]):
    """Decorates a method that gives an asynchronous iterator. On a blocking client it gives a plain one."""

    def __init__(self, work: Callable[Concatenate[Any, P], AsyncIterator[T]]) -> None:
        super().__init__(work, _iterate)

    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, Iterator[T]]: ...
    @overload
    def __get__(self, client: object, owner: type) -> Callable[P, AsyncIterator[T]]: ...
    def __get__(self, client: object, owner: type) -> Any:
        return self._bound(client, owner)
