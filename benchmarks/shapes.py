"""The kinds of traffic that are timed. A new one is a line in TABLE or CLIFFS."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

Task = Literal["classification", "regression"]

# The peers always compute these, the cheapest scores, whatever Coverset is asked for.
PEER_SCORES: dict[Task, str] = {"classification": "lac", "regression": "absolute_residual"}


@dataclass(frozen=True)
class Shape:
    task: Task = "classification"
    classes: int = 10
    items: int = 1
    connections: int = 64
    # Every item of every request has a new random id, which the reply must echo.
    item_ids: bool = False
    database: Literal["sqlite", "postgresql"] = "sqlite"
    # {"class": probability} in place of a list.
    named: bool = False
    # A name, or an object with parameters; None is the peers' score.
    score: str | Mapping[str, object] | None = None
    # Further fields of the calibration, such as {"tie_rule": "randomized"}.
    options: Mapping[str, object] = field(default_factory=dict)
    # The name of a header that has a new random value on every request.
    fresh_header: str | None = None
    # How Coverset is sent the items: a key of workload.ENCODINGS. The peers always take JSON.
    encoding: str = "json"
    # Shapes that share a server need a predictor each. The peers serve only the default.
    predictor: str = "bench"
    # Requests rotate over this many predictors, each with its own calibration. The peers have one.
    predictors: int = 1
    # The fields of an item; None is the task's usual one.
    reads: tuple[str, ...] | None = None
    # Further fields of the predictor, such as {"adapt": True}.
    serving: Mapping[str, object] = field(default_factory=dict)
    # Whether the peers too commit a row for each request, through SQLAlchemy.
    peers_commit: bool = False
    # Processes of Coverset. The peers have one.
    workers: int = 1

    @property
    def matches_peers(self) -> bool:
        """Whether Coverset must give the very sets that the peers give."""
        return self.score in (None, PEER_SCORES[self.task]) and not (self.options or self.serving)

    def spread(self) -> list["Shape"]:
        """This shape once for each of its predictors."""
        return [self, *(replace(self, predictor=f"{self.predictor}-{n}") for n in range(1, self.predictors))]


HEADLINE = "10x1"

# Named classes × items a request.
TABLE = {
    HEADLINE: Shape(),
    "10x1-ids": Shape(item_ids=True),
    "10x1-ids-postgresql": Shape(item_ids=True, database="postgresql"),
    "1000x1": Shape(classes=1000),
    "10x1000": Shape(items=1000, connections=4),
    "10x1000-ids": Shape(items=1000, connections=4, item_ids=True),
    "1000x100": Shape(classes=1000, items=100, connections=4),
    "1000x100-npy": Shape(classes=1000, items=100, connections=4, encoding="npy"),
    "10x1-alone": Shape(connections=1),
    "10x1-alone-both-durable": Shape(connections=1, peers_commit=True),
    "regression-x1": Shape(task="regression"),
    "regression-x1000": Shape(task="regression", items=1000, connections=4),
}
# Variations that must not be much slower than their neighbours in TABLE.
CLIFFS = {
    "10x1-named": Shape(named=True),
    "1000x1-named": Shape(classes=1000, named=True),
    "10x1-idempotency": Shape(fresh_header="Idempotency-Key"),
    "10x1-1000-predictors": Shape(predictors=1000),
    "10x1-candidates": Shape(named=True, score="candidates", reads=("candidates",)),
    "10x1-accepted-error": Shape(options={"control": "accepted_error"}),
    "10x1-adaptive": Shape(serving={"adapt": True}),
    "10x1-two-workers": Shape(workers=2),
}
SHAPES = TABLE | CLIFFS
