"""A predictor's state at one moment, worked out from its revisions and retirements."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from operator import attrgetter
from typing import Any, Self

import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.conformal.policy import Policy
from app.errors import Refusal, quote, quote_all
from app.inputs.fields import NAME_PATTERN
from app.serving.predictors.schemas import RevisionView
from app.serving.tables import retirements, revisions

_CONTENT = "calibration_id", "policy", "adapt", "extra_alphas"


@dataclass(frozen=True, eq=False)
class Revision:
    key: int
    project: str
    predictor: str
    number: int
    model_version: str
    calibration_id: str
    policy: Policy
    label_delay_seconds: int
    created_at: str
    created_by: str | None
    adapt: bool = False
    extra_alphas: tuple[Decimal, ...] = ()

    @classmethod
    def from_row(cls, row: sa.Row[Any]) -> Self:
        policy = Policy.model_validate_json(row.policy)
        return cls(
            row.key,
            row.project,
            row.predictor,
            row.revision,
            row.model_version,
            row.calibration_id,
            policy,
            row.label_delay_seconds,
            row.created_at,
            row.created_by,
            bool(row.adapt),
            tuple(json.loads(row.extra_alphas or "[]", parse_float=Decimal)),
        )

    def view(self) -> RevisionView:
        return {
            "name": self.predictor,
            "revision": self.number,
            "calibration_id": self.calibration_id,
            "model_version": self.model_version,
            "policy": self.policy,
            "label_delay_seconds": self.label_delay_seconds,
            "adapt": self.adapt,
            "extra_alphas": list(self.extra_alphas),
            "created_at": self.created_at,
            "created_by": self.created_by,
        }


@dataclass(frozen=True)
class Predictor:
    latest: dict[str, Revision]
    """The newest revision of each model that it has ever served, newest first."""
    serving: dict[str, Revision]
    """The newest revision of each model that is not retired."""
    retirements: int

    @classmethod
    def read(
        cls, connection: sa.Connection, caller: Caller, name: str, version: tuple[int, int] | None = None
    ) -> Self | None:
        """The predictor as it is now, or as it was at an earlier `version`."""
        if not re.fullmatch(NAME_PATTERN, name):
            return None
        named = visible(caller, revisions, predictor=name)
        endings = sa.select(retirements).where(visible(caller, retirements, predictor=name))
        if version:
            named &= revisions.c.revision <= version[0]
            endings = endings.order_by(*retirements.c["after_revision", "key"]).limit(version[1])
        numbers = (
            sa.select(sa.func.max(revisions.c.revision)).where(named).group_by(revisions.c.model_version)
        )
        query = sa.select(revisions).where(named, revisions.c.revision.in_(numbers))
        rows = connection.execute(query.order_by(revisions.c.revision.desc()))
        found = [Revision.from_row(row) for row in rows]
        return cls.of(found, connection.execute(endings).all()) if found else None

    @classmethod
    def read_all(cls, connection: sa.Connection, caller: Caller) -> list[Self]:
        own = visible(caller, revisions)
        newest = (
            sa.select(sa.func.max(revisions.c.key))
            .where(own)
            .group_by(*revisions.c["predictor", "model_version"])
        )
        found, ended = defaultdict(list), defaultdict(list)
        for row in connection.execute(
            revisions.select().where(revisions.c.key.in_(newest)).order_by(revisions.c.key.desc())
        ):
            found[row.predictor].append(Revision.from_row(row))
        for row in connection.execute(retirements.select().where(visible(caller, retirements))):
            ended[row.predictor].append(row)
        return [cls.of(its_revisions, ended[name]) for name, its_revisions in found.items()]

    @classmethod
    def of(cls, newest_first: Sequence[Revision], ended: Sequence[sa.Row[Any]]) -> Self:
        """Takes the newest revision of each model, and all the retirements."""
        latest = {revision.model_version: revision for revision in newest_first}
        serving = {
            model: revision
            for model, revision in latest.items()
            if not any(
                e.model_version in (None, model) and e.after_revision >= revision.number for e in ended
            )
        }
        return cls(latest, serving, len(ended))

    @property
    def newest(self) -> Revision:
        return next(iter(self.latest.values()))

    @property
    def version(self) -> tuple[int, int]:
        """The numbers of its revisions and of its retirements so far."""
        return self.newest.number, self.retirements

    @property
    def etag(self) -> str:
        """The ETag changes with every revision and every retirement."""
        return f'"{self.newest.number}.{self.retirements}"' if self.retirements else f'"{self.newest.number}"'

    def already_serves(self, wanted: Revision) -> bool:
        current, content = self.serving.get(wanted.model_version), attrgetter(*_CONTENT)
        is_same = current is not None and content(current) == content(wanted)
        return is_same and self.newest.label_delay_seconds == wanted.label_delay_seconds

    def adapts(self, calibration_id: str) -> bool:
        """Whether it serves this calibration with thresholds that follow outcomes."""
        return any(each.adapt and each.calibration_id == calibration_id for each in self.serving.values())

    def revision_for(self, model_version: str) -> Revision:
        if revision := self.serving.get(model_version):
            return revision
        name = quote(self.newest.predictor)
        if not self.serving:
            raise Refusal("retired", f"The predictor {name} is retired. A PUT revives it.")
        served = f"It serves {quote_all(list(self.serving))}."
        if model_version in self.latest:
            raise Refusal("retired", f"The predictor {name} has retired {quote(model_version)}. {served}")
        raise Refusal(
            "model_mismatch",
            f"The predictor {name} has no calibration for {quote(model_version)}, and a threshold holds only "
            f"for the model that it was calibrated on. {served}",
        )
