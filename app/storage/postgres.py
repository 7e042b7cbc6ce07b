"""Connections to PostgreSQL, directly or through a pooler.

A pooler may give each transaction another session, so nothing here is set for longer than a transaction.
"""

import re
import threading
import zlib
from contextlib import suppress
from typing import Any, Self, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from app.storage.failures import Stalled, UnusableDatabase
from app.storage.patience import Patience

T = TypeVar("T")

CANCEL_SECONDS = 5
PAUSED_SECONDS = 10
_SCHEME = re.compile(r"^postgres(ql)?(\+\w+)?://")
_KEYWORDS = re.compile(r"\s*\w+\s*=")
# Every write transaction shares this advisory lock, which tells our sessions from other programs'.
_WRITER = zlib.crc32(b"coverset writer")

END_PAUSED_WRITERS = f"""
SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
WHERE datname = current_database()
  AND wait_event_type = 'Client' AND state_change < now() - interval '{PAUSED_SECONDS} s'
  AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = {_WRITER})
  AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock')
"""
"""Rolls back those of our transactions that hold others up while their own process has fallen silent.

PostgreSQL's timeout for idle transactions would miss a process that stopped in the middle of a statement.
"""


def locking(name: str) -> str:
    return f"pg_advisory_xact_lock({zlib.crc32(name.encode())})"


def is_named_by(url: str) -> bool:
    return bool(_SCHEME.match(url) or _KEYWORDS.match(url))


def parameters_of(url: str, timeout: float) -> dict[str, Any]:
    """libpq reads the URL, so it may hold whatever `psql` accepts."""
    try:
        given = conninfo_to_dict(_SCHEME.sub("postgresql://", url))
    except (psycopg.ProgrammingError, UnicodeError):
        # libpq's own message can quote the password.
        raise UnusableDatabase(
            "COVERSET_DATABASE_URL is not a PostgreSQL URL that psql would accept. Check the names of its "
            "parameters, and write special characters as %XX"
        ) from None
    seconds = max(2, round(timeout))
    # Without these a connection to a host that has vanished hangs for a quarter of an hour.
    network = {"connect_timeout": seconds, "tcp_user_timeout": 3000 * seconds, "keepalives_idle": seconds}
    return network | {"fallback_application_name": "coverset"} | given | {"client_encoding": "utf8"}


class PostgresConnection(psycopg.Connection[Any]):
    _patience: Patience | None = None
    """Says how long the server may be silent before we give up; None if it may take any time."""
    _has_stalled = False
    _warning: str | None = None

    @classmethod
    def open(cls, parameters: dict[str, Any], patience: Patience | None) -> Self:
        """With no `patience`, a statement may take any time, as those of a migration or a check do."""
        connection = cls.connect(autocommit=True, **parameters)
        try:
            connection._set_up(patience)
        except BaseException:
            connection.close()
            raise
        return connection

    def _set_up(self, patience: Patience | None) -> None:
        self._patience = patience
        if (encoding := self.info.parameter_status("server_encoding")) != "UTF8":
            raise UnusableDatabase(
                f"the database that COVERSET_DATABASE_URL names has the encoding {encoding}, and Coverset "
                "needs UTF-8. Make one with `createdb --encoding=UTF8 --template=template0`"
            )
        # A pooler announces a process id of its own making. Behind one, prepared statements get lost.
        if self.execute("SELECT pg_backend_pid()").fetchall()[0][0] != self.info.backend_pid:
            self.prepare_threshold = None
        self.add_notice_handler(self._note_warning)

    @property
    def is_lost(self) -> bool:
        """Whether the server has gone or stalled, which makes our other connections suspect too."""
        return self._has_stalled or self.closed

    def run_alone(self, sql: str, patience: Patience) -> psycopg.Cursor[Any]:
        cursor = self._start("", sql, patience)  # Statements that are sent together form a transaction.
        while cursor.nextset():
            pass
        return cursor

    def begin_read(self, patience: Patience) -> psycopg.Cursor[Any]:
        return self._start("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;", "", patience)

    def begin_write(self, lock: str | None, patience: Patience) -> psycopg.Cursor[Any]:
        # A server tuned for speed must not make our commits lossy. Stronger settings are kept.
        prepare = (
            "SET LOCAL client_min_messages = warning;"
            f"SELECT pg_advisory_xact_lock_shared({_WRITER}), CASE current_setting('synchronous_commit') "
            "WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
        )
        if lock:
            prepare += f", {locking(lock)}"
        return self._start("BEGIN ISOLATION LEVEL READ COMMITTED;", prepare, patience)

    def _start(self, begin: str, then: str, patience: Patience) -> psycopg.Cursor[Any]:
        if self._patience:
            self._patience = patience
        # The server gives up on a lock a little before we give up on the server, and so can say why.
        # Every query here has an index. A plan that scans, made while a table was new and small, would
        # go on being used as the table grows by thousands of rows a second.
        settings = (
            f"SET LOCAL lock_timeout = {max(1, round(patience.seconds() * 900))};"
            "SET LOCAL enable_seqscan = off; SET LOCAL jit = off;"
        )
        return self.execute(begin + settings + then, prepare=False)

    def commit(self) -> None:
        """If its wait for a standby is cancelled, PostgreSQL reports success and merely adds a warning."""
        self._warning = None
        super().commit()
        if self._warning:
            raise psycopg.OperationalError(f"the commit may not be durable: {self._warning}")

    def _note_warning(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            self._warning = notice.message_primary

    def wait(self, gen: PQGen[T], *args: Any, **options: Any) -> T:
        """Every exchange with the server passes through this method of psycopg's."""
        if self._has_stalled:
            raise Stalled("the database stopped answering")
        if self._patience is None:
            return super().wait(gen, *args, **options)
        return super().wait(self._unless_silent(gen), interval=self._patience.seconds())

    def _unless_silent(self, exchange: PQGen[T]) -> PQGen[T]:
        """psycopg resumes an exchange with the socket's events, or with none once the interval has passed."""
        try:
            wanted = next(exchange)
            while events := (yield wanted):
                wanted = exchange.send(events)
        except StopIteration as finished:
            result: T = finished.value
            return result
        self._has_stalled = True
        raise Stalled("the database stopped answering")

    def close(self) -> None:
        """A session that waits for a standby does not notice that we left, so it is cancelled first."""
        if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
            threading.Thread(target=self._cancel_and_close, name="cancel", daemon=True).start()
        else:
            super().close()

    def _cancel_and_close(self) -> None:
        with suppress(psycopg.Error):
            self.cancel_safe(timeout=CANCEL_SECONDS)
        super().close()
