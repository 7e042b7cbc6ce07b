"""A pool of connections in which no wait outlasts the request's patience.

SQLAlchemy's pool has one timeout for all callers and none for connecting, and checking a connection out
of it and in again takes as long as a small commit.
"""

import threading
from concurrent.futures import Future, wait
from contextlib import suppress

import sqlalchemy as sa

from app.storage.failures import Stalled
from app.storage.patience import Patience

KEPT_IDLE = 5


class Pool:
    def __init__(self, engine: sa.Engine, size: int, timeout: float) -> None:
        self._engine = engine
        self._places = threading.Semaphore(size)
        self._idle: list[sa.Connection] = []
        self.patience = Patience(timeout)

    def take(self) -> sa.Connection:
        """The caller must pass the connection to `give_back` or to `discard`."""
        if not self._places.acquire(timeout=self.patience.seconds()):
            raise Stalled("all connections stayed busy")
        try:
            return self._idle.pop()
        except IndexError:
            return self._connect()

    def give_back(self, connection: sa.Connection) -> None:
        if len(self._idle) >= KEPT_IDLE:
            return self.discard(connection)
        self._idle.append(connection)
        return self._places.release()

    def discard(self, connection: sa.Connection) -> None:
        try:
            _close(connection)
        finally:
            self._places.release()

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                _close(self._idle.pop())

    def _connect(self) -> sa.Connection:
        """Connects in a thread, since looking up names and trying several hosts can take any time."""
        opened: Future[sa.Connection] = Future()

        def connect() -> None:
            try:
                opened.set_result(self._engine.connect())
            except Exception as error:
                self._places.release()
                opened.set_exception(error)

        threading.Thread(target=connect, name="connect", daemon=True).start()
        try:
            if not wait([opened], self.patience.seconds()).done:
                raise Stalled("the database did not accept a connection in time")
        except Stalled:
            # A connection that comes too late for this request serves the next.
            opened.add_done_callback(self._keep)
            raise
        return opened.result()

    def _keep(self, opened: Future[sa.Connection]) -> None:
        if not opened.exception():
            self.give_back(opened.result())


def _close(connection: sa.Connection) -> None:
    connection.invalidate()  # Closes at once, where `close` would first wait for a rollback.
    connection.close()
