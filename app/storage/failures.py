"""The ways in which using the database can fail."""

import sqlite3

import psycopg
import sqlalchemy as sa

from app.errors import Refusal


class UnusableDatabase(ValueError):
    """The settings name no database that Coverset can work with. Trying again will not help."""


class Stalled(Exception):
    """We gave up waiting for the database."""


class OutOfTime(Stalled):
    """The request has spent its time behind others, and may not wait for the database at all."""


FAILURES = (sqlite3.Error, psycopg.Error, sa.exc.DBAPIError, Stalled)


class Unavailable(Refusal):
    """One of the `FAILURES`, as the caller and the operator learn of it."""

    def __init__(self, cause: BaseException) -> None:
        super().__init__(
            "storage_unavailable",
            "The database cannot be reached or cannot store records. Try again shortly.",
        )
        self.cause = getattr(cause, "orig", None) or cause

    @property
    def collision(self) -> bool:
        """Another writer took the same key first, and the transaction was rolled back."""
        return isinstance(self.cause, sqlite3.IntegrityError | psycopg.errors.UniqueViolation)

    @property
    def timed_out(self) -> bool:
        return isinstance(
            self.cause, Stalled | psycopg.errors.LockNotAvailable | psycopg.errors.ConnectionTimeout
        )

    @property
    def is_out_of_room(self) -> bool:
        return isinstance(self.cause, psycopg.errors.DiskFull)

    @property
    def reason(self) -> str:
        """The cause, for the operator, without PostgreSQL's details: they can quote a caller's data."""
        return str(self.cause).partition("\n")[0]
