"""Reading the table `adjustments`. A step is one row of it: what one adjustment did to one stratum."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from app.access.callers import acting_in, visible
from app.calibrating.calibrations.calibration import Calibration
from app.conformal.adaptation import Evidence, Track, Tracks, Window
from app.conformal.batch import Floats
from app.conformal.procedures.adaptive import Stratum
from app.serving.predictors.predictor import Revision
from app.serving.tables import adjustments
from app.storage.packing import from_json, short_hash, to_json

FORMAT = "adjustments"
STEPS_AT_ONCE = 500

pack = msgspec.msgpack.Encoder().encode
unpack_tracks = msgspec.msgpack.Decoder(dict[float, list[Track]]).decode
unpack_evidence = msgspec.msgpack.Decoder(Evidence).decode

_row = adjustments.c
WITHOUT_EVIDENCE = sa.select(*_row["key", "number", "stratum", "outcomes", "counted", "tracks"])
# These are built once, and take `Owner.parameters`. Building a statement costs more than running it.
OWN = sa.and_(*(_row[name] == sa.bindparam(name) for name in ("project", "predictor", "calibration_id")))
_OF_STRATUM = sa.and_(OWN, _row.stratum_tag == sa.bindparam("tag"))
_UNTIL = sa.bindparam("until", type_=sa.BigInteger)
_NEWEST_FIRST = WITHOUT_EVIDENCE.where(_OF_STRATUM, _row.number <= _UNTIL).order_by(_row.number.desc())
_NEWEST, _SOME_NEWEST = _NEWEST_FIRST.limit(1), _NEWEST_FIRST.limit(STEPS_AT_ONCE)
_SINCE = sa.select(_row.number, _row.counted - _row.outcomes).where(_OF_STRATUM, _row.number > _UNTIL)
_LAST_UNWANTED = (
    sa.select(_row.number)
    .where(_OF_STRATUM, _row.number <= _UNTIL, _row.counted <= sa.bindparam("unwanted", type_=sa.BigInteger))
    .order_by(_row.number.desc())
    .limit(1)
)
_EVIDENCE = (
    sa.select(_row.evidence)
    .where(
        _OF_STRATUM,
        _row.number <= _UNTIL,
        _row.number > sa.func.coalesce(_LAST_UNWANTED.scalar_subquery(), 0),
    )
    .order_by(_row.number)
)
_NEWEST_OF_EACH = WITHOUT_EVIDENCE.where(
    _row.key.in_(
        sa.select(sa.func.max(_row.key)).where(OWN, _row.number <= _UNTIL).group_by(_row.stratum_tag)
    )
).order_by(_row.key)
NEWEST = 2**62
"""As `until`, this stands for the newest adjustment."""


def tag_of(stratum: Stratum) -> int:
    """A group's name may be too long for an index."""
    return short_hash(to_json(stratum))


class Step(NamedTuple):
    key: int
    number: int
    stratum: Stratum
    outcomes: int
    counted: int
    """The stratum's outcomes so far, with this step's `outcomes`."""
    tracks: Tracks

    @classmethod
    def of(cls, row: sa.Row[*tuple[Any, ...]]) -> "Step":
        tracks = unpack_tracks(row.tracks)
        return cls(row.key, row.number, from_json(row.stratum), row.outcomes, row.counted, tracks)

    def name(self, calibration: Calibration) -> Any:
        """Gives the stratum as callers know it."""
        return calibration.class_names[self.stratum] if isinstance(self.stratum, int) else self.stratum

    def overdrawn(self) -> set[tuple[float, int]]:
        """Gives each alpha and side whose debt has made its threshold infinite."""
        found = ((alpha, *each) for alpha, sides in self.tracks.items() for each in enumerate(sides))
        return {(alpha, side) for alpha, side, track in found if track.is_overdrawn}


class Owner(NamedTuple):
    """An adaptive state belongs to a calibration under a predictor."""

    project: str
    predictor: str
    calibration_id: str

    @classmethod
    def of(cls, revision: Revision) -> "Owner":
        return cls(revision.project, revision.predictor, revision.calibration_id)

    @property
    def own(self) -> sa.ColumnElement[bool]:
        caller = acting_in(self.project)
        return visible(caller, adjustments, predictor=self.predictor, calibration_id=self.calibration_id)

    def parameters(self, stratum: Stratum, until: int) -> dict[str, Any]:
        return {**self._asdict(), "tag": tag_of(stratum), "until": until}

    def newest(self, connection: sa.Connection, stratum: Stratum, until: int = NEWEST) -> Step | None:
        row = connection.execute(_NEWEST, self.parameters(stratum, until)).first()
        return Step.of(row) if row else None

    def newest_of_each(self, connection: sa.Connection, until: int = NEWEST) -> list[Step]:
        return [*map(Step.of, connection.execute(_NEWEST_OF_EACH, {**self._asdict(), "until": until}))]

    def backwards(self, connection: sa.Connection, stratum: Stratum, until: int) -> Iterator[Step]:
        while rows := connection.execute(_SOME_NEWEST, self.parameters(stratum, until)).all():
            yield from map(Step.of, rows)
            until = rows[-1].number - 1

    def counts_since(self, connection: sa.Connection, stratum: Stratum, number: int) -> Sequence[Any]:
        """Gives the number of each later step, in order, with the stratum's count before that step."""
        return sorted(map(tuple, connection.execute(_SINCE, self.parameters(stratum, number))))


def evidence_of(connection: sa.Connection, step: Step) -> Evidence:
    return unpack_evidence(
        connection.execute(sa.select(_row.evidence).where(_row.key == step.key)).scalar_one()
    )


Tail = tuple[list[Any], list[float], list[int]]
"""The addresses, scores and lags of a stratum's very latest outcomes."""


class StoredWindow(Window):
    """The window after a stored step. It starts from a tail, and reads older steps only when it must."""

    def __init__(
        self, connection: sa.Connection, owner: Owner, step: Step | None, inherited: Floats, tail: Tail | None
    ) -> None:
        super().__init__(inherited)
        self._connection, self._owner, self._step = connection, owner, step
        self.addresses, self.scores, self.lags = map(list[Any], tail or ([], [], []))
        self._added: list[Evidence] = []
        self._count, self._most_wanted = step.counted if step else 0, 0

    def add(self, evidence: Evidence) -> None:
        super().add(evidence)
        self._added.append(evidence)
        self._count += len(evidence.scores)

    def reach_back(self, count: int) -> None:
        self._most_wanted = max(self._most_wanted, count)
        if self._step and len(self.scores) < min(count, self._count):
            parameters = self._owner.parameters(self._step.stratum, self._step.number)
            stored = self._connection.scalars(_EVIDENCE, parameters | {"unwanted": self._count - 2 * count})
            self.addresses, self.scores, self.lags = [], [], []
            for evidence in (*map(unpack_evidence, stored), *self._added):
                super().add(evidence)

    def tail(self) -> Tail:
        """Gives what the next step is likely to need."""
        kept = slice(-2 * self._most_wanted, None)
        return self.addresses[kept], self.scores[kept], self.lags[kept]
