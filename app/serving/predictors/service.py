"""Changing and reading predictors. Each change is a new revision or a retirement."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from app.access.callers import Caller, acting_in, append, visible
from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.calibrations.schemas import Notice
from app.calibrating.calibrations.service import Calibrations
from app.conformal.procedures.adaptive import Adaptive
from app.errors import Refusal, quote, quote_all
from app.serving.predictors import inheriting
from app.serving.predictors.predictor import Predictor, Revision
from app.serving.predictors.schemas import PredictorChange, PredictorView, RevisionView
from app.serving.predictors.warnings import not_adaptive, warnings_of
from app.serving.tables import retirements, revisions
from app.storage.cache import Cache
from app.storage.changes import Changes, Snapshot, announce
from app.storage.engine import Database
from app.storage.idempotency import Attempt, Receipt
from app.storage.packing import to_json
from app.storage.paging import Page, Paging, page
from app.storage.record_keys import new_keys

CACHED = 4096
NO_ETAG = '"0"'
"""As `If-Match`, it asks that the predictor does not exist yet."""


class Served(NamedTuple):
    """What the predict pipeline needs to know before it has read a request."""

    predictor: Predictor
    newest_fields: tuple[str, ...]
    """The output fields that the newest model's items hold."""


class Proposal(NamedTuple):
    """A PUT, with all that it left out filled in."""

    name: str
    before: Predictor | None
    calibration: Calibration
    revision: Revision
    """The one that it would add, without a key or a time."""
    warnings: list[Notice]

    @property
    def model(self) -> str:
        return self.calibration.recipe.model_version

    @property
    def adds_revision(self) -> bool:
        return not (self.before and self.before.already_serves(self.revision))


def no_such_predictor(name: str) -> Refusal:
    return Refusal(
        "not_found",
        f"There is no predictor {quote(name)}. Publishing a calibration under this name makes one.",
    )


def _subject(caller: Caller, name: str) -> str:
    return f"predictor {caller.project} {name[:200]}"  # No real name is so long.


class Predictors:
    def __init__(self, database: Database, changes: Changes, calibrations: Calibrations) -> None:
        self._database, self._changes, self._calibrations = database, changes, calibrations
        self.revision: Cache[tuple[str, str, int], Revision] = Cache(lambda key: self._revision(*key), CACHED)
        """Gives a revision by its project, predictor and number, as another record names them."""
        self.on_revision: Callable[[sa.Connection, Caller, Revision], None] = lambda *_: None
        """Is told of each new revision, in the transaction that stores it."""

    def served(self, caller: Caller, name: str) -> Snapshot[Served | None]:
        """The predictor, or None for an unknown name, as of when `Changes.follow` last ran."""

        def load() -> Served | None:
            if predictor := self.look_up(caller, name):
                newest = self._calibrations.load(predictor.newest.calibration_id)
                return Served(predictor, newest.layout.score.reads)
            return None

        return self._changes.get(_subject(caller, name), load)

    def current(self, caller: Caller, name: str) -> Predictor:
        """As `get`, but from the cache unless the predictor has changed."""
        self._changes.follow()
        if served := self.served(caller, name).value:
            return served.predictor
        raise no_such_predictor(name)

    def peek(self, caller: Caller, name: str) -> Snapshot[Served | None] | None:
        """As `served`, but gives None rather than wait for the database."""
        return self._changes.peek(_subject(caller, name))

    def propose(self, caller: Caller, name: str, change: PredictorChange, if_match: str | None) -> Proposal:
        """Works out what a PUT asks for, or refuses it."""
        calibration = self._calibrations.referenced(caller, "calibration_id", change.calibration_id)
        before = self.look_up(caller, name)
        _check_precondition(before, if_match)
        if before:
            self._check_compatible(before, calibration)
        delay = change.label_delay_seconds
        if delay is None:
            delay = before.newest.label_delay_seconds if before else 0
        number, model = before.newest.number + 1 if before else 1, calibration.recipe.model_version
        content = model, calibration.id, inheriting.policy(change.policy, before, calibration), delay
        adapt, extra_alphas = (
            inheriting.adapt(change, before, calibration),
            inheriting.extra_alphas(change, before, calibration),
        )
        revision = Revision(0, caller.project, name, number, *content, "", caller.name, adapt, extra_alphas)
        return Proposal(name, before, calibration, revision, list(not_adaptive(change, before, model)))

    def put(
        self,
        caller: Caller,
        name: str,
        change: PredictorChange,
        if_match: str | None,
        attempt: Attempt,
        warnings: Sequence[Notice] = (),
    ) -> Receipt:
        """Appends a revision, unless nothing would change. `published` makes the reply from the receipt."""
        with self._database.write(lock="predictors") as connection:
            proposal = self.propose(caller, name, change, if_match)
            before, revision = proposal.before, proposal.revision
            if proposal.adds_revision:
                append(
                    connection,
                    caller,
                    revisions,
                    new_keys(after=before.newest.key if before else 0).start,
                    predictor=name,
                    revision=revision.number,
                    model_version=proposal.model,
                    calibration_id=proposal.calibration.id,
                    policy=to_json(revision.policy.model_dump()),
                    label_delay_seconds=revision.label_delay_seconds,
                    adapt=int(revision.adapt) or None,
                    extra_alphas=to_json(revision.extra_alphas) if revision.extra_alphas else None,
                )
                announce(connection, _subject(caller, name))
            after = self.get(caller, name)
            if proposal.adds_revision:
                self.on_revision(connection, caller, after.newest)
            receipt = {
                "version": after.version,
                "model": proposal.model,
                "is_new": not before,
                "warnings": warnings,
            }
            attempt.settle(connection, (), **receipt)
            return receipt

    def published(self, caller: Caller, name: str, receipt: Receipt) -> tuple[Predictor, PredictorView]:
        predictor = self.get(caller, name, receipt["version"])
        view = self.view(predictor, receipt["model"])
        view["warnings"] += receipt["warnings"]
        return predictor, view

    def retire(
        self, caller: Caller, name: str, model_version: str | None, if_match: str | None, attempt: Attempt
    ) -> None:
        with self._database.write(lock="predictors") as connection:
            predictor = self.get(caller, name)
            _check_precondition(predictor, if_match)
            if model_version is not None and model_version not in predictor.latest:
                served = quote_all(list(predictor.latest))
                raise Refusal(
                    "not_found", f"{quote(name)} has no model {quote(model_version)}, only {served}."
                )
            if any(model_version in (None, model) for model in predictor.serving):
                append(
                    connection,
                    caller,
                    retirements,
                    predictor=name,
                    model_version=model_version,
                    after_revision=predictor.newest.number,
                )
                announce(connection, _subject(caller, name))
            attempt.settle(connection)

    def get(self, caller: Caller, name: str, version: tuple[int, int] | None = None) -> Predictor:
        if predictor := self.look_up(caller, name, version):
            return predictor
        raise no_such_predictor(name)

    def look_up(self, caller: Caller, name: str, version: tuple[int, int] | None = None) -> Predictor | None:
        with self._database.read() as connection:
            return Predictor.read(connection, caller, name, version)

    def view(self, predictor: Predictor, model: str | None = None) -> PredictorView:
        head = predictor.latest[model] if model else predictor.newest
        calibration = self._calibrations.load(head.calibration_id)
        view: PredictorView = {
            **head.view(),  # type: ignore[typeddict-item]
            "label_delay_seconds": predictor.newest.label_delay_seconds,
            "task": calibration.recipe.score.task,
            "retired": not predictor.serving,
            "models": list(predictor.serving),
            "serving": [revision.view() for revision in predictor.serving.values()],
            "warnings": list(warnings_of(head, calibration)),
        }
        if head.adapt:
            view["guarantee"] = Adaptive(calibration.procedure).long_run_statement()
        return view

    def find(self, caller: Caller, paging: Paging, text: str | None = None) -> Page[PredictorView]:
        """With a `text`, it lists those that have it in their name or in a model's, in any case."""
        # Predictors are listed by their first revisions, so that no later change can disturb the order.
        firsts = sa.select(revisions.c.key, revisions.c.predictor).where(
            revisions.c.revision == 1, visible(caller, revisions)
        )
        if text:
            holds = (
                name.icontains(text, autoescape=True) for name in revisions.c["predictor", "model_version"]
            )
            named = sa.select(revisions.c.predictor).where(visible(caller, revisions), sa.or_(*holds))
            firsts = firsts.where(revisions.c.predictor.in_(named.correlate(None)))
        return page(
            self._database,
            firsts,
            revisions.c.key,
            paging,
            lambda r: self.view(self.get(caller, r.predictor)),
        )

    def all_serving(self, connection: sa.Connection, caller: Caller) -> list[Revision]:
        return [
            revision for each in Predictor.read_all(connection, caller) for revision in each.serving.values()
        ]

    def serving(self, caller: Caller, calibration_id: str) -> list[Revision]:
        """The revisions in service that have this calibration."""
        own = visible(caller, revisions, calibration_id=calibration_id)
        names = sa.select(revisions.c.predictor).where(own).distinct()
        with self._database.read() as connection:
            found = [self.get(caller, name).serving for name in sorted(connection.scalars(names))]
        return [r for serving in found for r in serving.values() if r.calibration_id == calibration_id]

    def history(self, caller: Caller, name: str, paging: Paging) -> Page[RevisionView]:
        query = sa.select(revisions).where(visible(caller, revisions, predictor=name))
        self.get(caller, name)  # This refuses an unknown name.
        return page(
            self._database, query, revisions.c.revision, paging, lambda r: Revision.from_row(r).view()
        )

    def _revision(self, project: str, name: str, number: int) -> Revision:
        query = sa.select(revisions).where(
            visible(acting_in(project), revisions, predictor=name, revision=number)
        )
        (row,) = self._database.rows(query)
        return Revision.from_row(row)

    def _check_compatible(self, predictor: Predictor, calibration: Calibration) -> None:
        task, model = calibration.recipe.score.task, calibration.recipe.model_version
        earlier = self._calibrations.load(predictor.latest.get(model, predictor.newest).calibration_id)
        if earlier.recipe.score.task != task:
            raise Refusal(
                "model_mismatch",
                f"This predictor is for {earlier.recipe.score.task}, and the calibration for {task}. "
                "Use another name.",
            )
        # Callers send outputs by position, so another order would silently swap classes.
        if model in predictor.latest and to_json(earlier.class_names) != to_json(calibration.class_names):
            raise Refusal(
                "model_mismatch",
                f"The model {quote(model)} has the classes {quote_all(earlier.class_names)}, in that order, "
                f"and the calibration has {quote_all(calibration.class_names)}. Use another model_version.",
            )


def _check_precondition(predictor: Predictor | None, if_match: str | None) -> None:
    if if_match is None:
        return
    # A proxy that compresses replies marks their ETags as weak.
    tags = {tag.strip().removeprefix("W/") for tag in if_match.split(",")}
    if not tags & ({"*", predictor.etag} if predictor else {NO_ETAG}):
        state = f"its ETag is now {predictor.etag}" if predictor else "it does not exist"
        raise Refusal(
            "precondition_failed", f"If-Match does not match the predictor: {state}. Read it again."
        )
