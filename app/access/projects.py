"""Projects, which keep the teams of one deployment apart. A project is never removed or renamed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired

import sqlalchemy as sa
from pydantic import Field
from typing_extensions import TypedDict

from app.access.callers import Caller, acting_in, append, visible
from app.access.tables import projects
from app.errors import Refusal, quote
from app.inputs.fields import NAME_PATTERN, Fields
from app.storage.engine import Database
from app.storage.idempotency import Attempt
from app.storage.paging import Page, Paging, page
from app.storage.record_keys import new_keys
from app.storage.tables import DEFAULT_PROJECT

HEADER = "Coverset-Project"
# Expiry takes this lock too, so that nothing is removed under a setting that has been changed.
SETTINGS_LOCK = "projects"
MAX_DAYS = 36_500


class ProjectChange(Fields):
    keep_days: Annotated[int, Field(ge=1, le=MAX_DAYS)] | None = Field(
        None,
        description="Predictions are removed at this age. Null: never. Left out: as before, at first null.",
    )


class ProjectView(TypedDict):
    name: str
    keep_days: int | None
    expiring: NotRequired[int]
    """In the reply to a PUT: how many predictions are already older than `keep_days`."""


def setting(connection: sa.Connection, caller: Caller) -> sa.Row[Any] | None:
    """The record that holds the settings of the caller's project now."""
    query = sa.select(projects).where(visible(caller, projects))
    return connection.execute(query.order_by(projects.c.key.desc()).limit(1)).first()


def has_several(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(projects.c.project != DEFAULT_PROJECT))))


def with_retention(database: Database) -> Sequence[sa.Row[Any]]:
    """The settings of the projects that have `keep_days` now."""
    newest = sa.select(sa.func.max(projects.c.key)).group_by(projects.c.project)
    return database.rows(
        sa.select(projects).where(projects.c.key.in_(newest), projects.c.keep_days.is_not(None))
    )


class Projects:
    def __init__(self, database: Database, count_older: Callable[[Caller, int], int]) -> None:
        """`count_older` counts a project's predictions that are older than a number of days."""
        self._database, self._count_older = database, count_older
        self.known = {DEFAULT_PROJECT}
        """Some projects that exist, for those who cannot wait for the database."""

    def choose(self, caller: Caller, name: str) -> Caller:
        """Gives the caller as they act in a project that they named."""
        if not caller.is_operator and name != caller.project:
            raise Refusal("forbidden", f"This key belongs to the project {quote(caller.project)} alone.")
        if caller.is_operator and name not in self.known:
            with self._database.read() as connection:
                if not (re.fullmatch(NAME_PATTERN, name) and setting(connection, acting_in(name))):
                    raise Refusal(
                        "not_found", f"There is no project {quote(name)}. PUT /v1/projects/NAME makes one."
                    )
            self.known.add(name)
        return replace(caller, project=name, has_chosen=True)

    def put(
        self, caller: Caller, name: str, change: ProjectChange, dry_run: bool, attempt: Attempt
    ) -> tuple[ProjectView, bool]:
        """Gives the project, and whether it is new."""
        inside, is_given = replace(caller, project=name), "keep_days" in change.model_fields_set
        with self._database.read() as connection:
            before = setting(connection, inside)
        days = change.keep_days if is_given or not before else before.keep_days
        expiring = self._count_older(inside, days) if days else 0
        view: ProjectView = {"name": name, "keep_days": days, "expiring": expiring}
        if dry_run:
            return view, False
        with self._database.write(lock=SETTINGS_LOCK) as connection:
            before = setting(connection, inside)
            if not before or (is_given and before.keep_days != days):
                key = new_keys(after=before.key if before else 0).start
                append(connection, inside, projects, key, keep_days=days)
            is_new = not before and name != DEFAULT_PROJECT
            attempt.settle(connection, view=view, is_new=is_new)
        return view, is_new

    def find(self, paging: Paging) -> Page[ProjectView]:
        # Projects are listed by their first records, so that no later change can disturb the order.
        firsts = sa.select(sa.func.min(projects.c.key).label("key"), projects.c.project)
        firsts = firsts.where(projects.c.project != DEFAULT_PROJECT).group_by(projects.c.project)
        default = sa.select(sa.literal(0, sa.BigInteger), sa.literal(DEFAULT_PROJECT))
        listed = sa.union_all(firsts, default).subquery()
        return page(
            self._database, sa.select(listed), listed.c.key, paging, lambda row: self._view(row.project)
        )

    def names(self) -> list[str]:
        found = self._database.rows(sa.select(projects.c.project).distinct())
        return [DEFAULT_PROJECT, *sorted(row.project for row in found if row.project != DEFAULT_PROJECT)]

    def _view(self, name: str) -> ProjectView:
        with self._database.read() as connection:
            found = setting(connection, acting_in(name))
        return {"name": name, "keep_days": found.keep_days if found else None}
