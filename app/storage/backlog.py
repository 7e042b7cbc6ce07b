"""The background work that follows a commit: sealing records and then, apart from that, indexing them.

The indexes follow the chain seal by seal, and `index_progress` says how far they have come. So a failure to
index holds up no seal, and rebuilding is only emptying the indexes and starting again from the first seal.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import sqlalchemy as sa

from app.storage.chain import MAX_WEIGHT, decode_entries, seal_pending
from app.storage.engine import Database
from app.storage.failures import FAILURES, Unavailable
from app.storage.fair_lock import FairLock
from app.storage.formats import table_of
from app.storage.periodic import every
from app.storage.records import DIGEST_BYTES
from app.storage.tables import index_progress, pending, seals

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.5
MAX_SEALS_A_PASS = 128
ROWS_EMPTIED_A_PASS = 500
# A rebuild rests between its passes, so that other processes get SQLite's write lock.
REST_SECONDS = 0.01
EMPTYING = -1
INDEX_LOCK = "index"
_NEWEST = sa.select(sa.func.coalesce(sa.func.max(seals.c.number), 0)).scalar_subquery()
_PROGRESS = sa.select(index_progress.c.seal, index_progress.c.needed, _NEWEST.label("newest"))
FEW_SEALS, FEW_RUNS, FEW = 4, 1000, 2000
_PENDING = sa.select(*pending.c["kind", "first_key", "digests"]).limit(FEW_RUNS + 1)

Work = dict[str, list[int]]
"""The keys of some records, by the name of their table."""


class IndexesBehind(Unavailable):
    """The indexes cannot be brought up to date now, so whatever needs them is refused."""

    def __init__(self, cause: BaseException) -> None:
        super().__init__(cause)
        self.detail = (
            "This needs the indexes, which are being rebuilt or cannot be updated. Try again shortly. "
            "If it lasts, the operator should read the log and run `coverset reindex`."
        )


def progress(connection: sa.Connection) -> sa.Row[int, int, int]:
    """Returns `seal` and `needed` from `index_progress`, and the chain's last seal as `newest`."""
    found = connection.execute(_PROGRESS).first()
    if found is None or found.seal > found.newest:
        raise IndexesBehind(ValueError("index_progress does not fit the chain; run `coverset reindex`"))
    return found


def require_indexes(connection: sa.Connection) -> None:
    """Refuses during a rebuild. Whatever answers from an index calls this, in the same snapshot."""
    if (found := progress(connection)).seal < found.needed:
        raise IndexesBehind(ValueError("its indexes are being rebuilt; `coverset reindex` finishes that"))


def work_in(entries: Iterable[tuple[str, int, bytes]]) -> Work:
    work: Work = defaultdict(list)
    for format_name, first_key, digests in entries:
        work[table_of(format_name)].extend(range(first_key, first_key + len(digests) // DIGEST_BYTES))
    return work


def sealed_between(connection: sa.Connection, after: int, last: int) -> Work:
    query = sa.select(seals.c.entries).where(seals.c.number > after, seals.c.number <= last)
    return work_in(entry for packed in connection.scalars(query).all() for entry in decode_entries(packed))


@dataclass
class Backlog:
    database: Database
    tables: Sequence[sa.Table]
    """The tables that a rebuild empties."""
    steps: Sequence[Callable[[sa.Connection, Work], None]]
    weigh: Callable[[sa.Connection, Work], int]
    """Estimates how long the steps will take, counted in predictions."""
    _line: FairLock = field(default_factory=FairLock)

    def catch_up(self, seal: bool = True) -> None:
        """Returns once all committed before the call is indexed; with `seal` off, all sealed."""
        if seal:
            seal_pending(self.database)
        for _ in self.passes(may_rebuild=False):
            pass

    def unindexed(self, connection: sa.Connection, table: sa.Table) -> list[int] | None:
        """Gives the keys of a table's records that this snapshot's indexes lack, if they are few.

        Reading those few is far quicker than `catch_up`, which commits twice.
        """
        done, _, newest = progress(connection)
        runs = connection.execute(_PENDING).all()
        if done == EMPTYING or newest - done > FEW_SEALS or len(runs) > FEW_RUNS:
            return None
        keys = work_in(map(tuple, runs))[table.name]
        keys += sealed_between(connection, done, newest)[table.name] if done < newest else ()
        return (
            None if len(keys) > FEW or (keys and self.weigh(connection, {table.name: keys}) > FEW) else keys
        )

    def start_rebuild(self) -> None:
        """Marks the indexes as incomplete. From then on, `passes` in any process carries the rebuild out."""
        with self.database.write(lock=INDEX_LOCK) as connection:
            connection.execute(index_progress.delete())
            connection.execute(index_progress.insert().values(id=1, seal=EMPTYING, needed=_NEWEST))

    def passes(self, may_rebuild: bool = True) -> Iterator[tuple[int, int]]:
        """Indexes what is sealed. After each transaction it yields the last seal indexed, and the goal."""
        with self.database.read() as connection:
            done, needed, goal = progress(connection)
            if not may_rebuild:
                require_indexes(connection)
        while done < goal:
            try:
                with self._turn(), self.database.write(lock=INDEX_LOCK) as connection:
                    if not may_rebuild:
                        require_indexes(connection)
                    done = progress(connection).seal
                    if done < goal:
                        done = (
                            self._empty(connection)
                            if done == EMPTYING
                            else self._index(connection, done, goal)
                        )
                        connection.execute(index_progress.update().values(seal=done))
            except Unavailable as failure:
                raise failure if failure.timed_out else IndexesBehind(failure.cause) from None
            except Exception as error:
                raise IndexesBehind(error) from error
            yield done, goal
            if done < needed:
                time.sleep(REST_SECONDS)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Lets one pass at a time queue for SQLite's write lock, so that a prediction waits for only one."""
        self._line.acquire(timeout=-1)  # Those ahead give up in time, if the database stalls.
        try:
            yield
        finally:
            self._line.release()

    def _empty(self, connection: sa.Connection) -> int:
        """Deletes some rows of the indexes. Returns EMPTYING until none is left, and then 0."""
        for table in self.tables:
            some = sa.select(*table.primary_key).limit(ROWS_EMPTIED_A_PASS)
            if connection.execute(table.delete().where(sa.tuple_(*table.primary_key).in_(some))).rowcount:
                return EMPTYING
        return 0

    def _index(self, connection: sa.Connection, done: int, goal: int) -> int:
        """Indexes the seal after `done`, with later ones if they are small. Returns the last one's number."""
        last, work = done + 1, sealed_between(connection, done, done + 1)
        while last < (doubled := min(2 * last - done, done + MAX_SEALS_A_PASS, goal)):
            if self.weigh(connection, more := sealed_between(connection, done, doubled)) > MAX_WEIGHT:
                break
            last, work = doubled, more
        for step in self.steps:
            step(connection, work)
        return last

    @contextmanager
    def running(self) -> Iterator[None]:
        """Seals and indexes in a thread each. After a failure, the next round tries again."""
        has_failed = False

        def seal() -> None:
            with suppress(Unavailable):  # The database has logged it.
                seal_pending(self.database)

        def index() -> None:
            nonlocal has_failed
            try:
                list(self.passes())
                has_failed = False
            except Unavailable as failure:
                if not has_failed:
                    # The traceback of a database's failure is left out, since it can quote a caller's data.
                    cause = None if isinstance(failure.cause, FAILURES) else failure.cause
                    log.error("Indexing failed: %s", failure.reason, exc_info=cause)
                has_failed = True

        with every(INTERVAL_SECONDS, index), every(INTERVAL_SECONDS, seal):
            yield
