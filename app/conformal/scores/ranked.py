"""Scores that depend on where a class stands among the others."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from app.conformal.batch import Array, Batch, Floats
from app.conformal.scores.classes import ClassScore

Weight = Annotated[float, Field(ge=0, le=1e6)]


class Ranking(NamedTuple):
    """Each row from its largest probability down. Equal probabilities stand level."""

    p: Floats
    first: Array
    """Where in the flattened rows each run of equal probabilities starts."""

    def rank(self) -> Array:
        """1 + the number of probabilities strictly above."""
        rank: Array = self.first - (self.first[:, :1] - 1)
        return rank

    def ahead(self) -> Floats:
        """The sum of the probabilities strictly above, added from the largest down."""
        sums = np.zeros(self.p.shape)
        self.p[:, :-1].cumsum(axis=1, out=sums[:, 1:])
        return sums.take(self.first)


class RankedScore(ClassScore):
    @abstractmethod
    def in_order(self, ranking: Ranking, block: Batch) -> Array:
        """Scores in the ranking's order."""

    def candidates(self, block: Batch) -> Floats:
        places = np.arange(block.outputs.size).reshape(block.outputs.shape)
        order = (-block.outputs).argsort(axis=1) + places[:, :1]
        p = block.outputs.take(order)
        places[:, 1:] *= p[:, 1:] != p[:, :-1]
        scores = np.empty(p.size)
        scores[order] = self.in_order(Ranking(p, np.maximum.accumulate(places, axis=1)), block)
        return scores.reshape(p.shape)


class TopK(RankedScore):
    """The class's rank."""

    name: Literal["top_k"] = "top_k"
    tolerance: ClassVar[float] = 0.0

    def in_order(self, ranking: Ranking, block: Batch) -> Array:
        return ranking.rank()


class AdaptiveScore(RankedScore):
    own_mass: Literal["random", "none", "full"] = "random"
    """Sets u, the share of a class's own probability that counts: a draw for each row, 0 or 1."""

    @property
    def draws(self) -> tuple[str, ...]:
        return ("own_mass",) if self.own_mass == "random" else ()

    def u(self, block: Batch) -> Floats | float:
        return block.draw("own_mass")[:, None] if self.draws else float(self.own_mass == "full")

    def mass(self, ranking: Ranking, block: Batch) -> Floats:
        return ranking.ahead() + self.u(block) * ranking.p


class Aps(AdaptiveScore):
    """ahead + u·p. Romano, Sesia and Candès (2020)."""

    name: Literal["aps"] = "aps"

    def in_order(self, ranking: Ranking, block: Batch) -> Array:
        return self.mass(ranking, block)


class Raps(AdaptiveScore):
    """ahead + u·p + penalty·max(0, rank − free_ranks). Angelopoulos et al. (2021)."""

    name: Literal["raps"] = "raps"
    penalty: Weight = 0.01
    free_ranks: Annotated[int, Field(ge=0, lt=2**31)] = 2

    def in_order(self, ranking: Ranking, block: Batch) -> Array:
        excess: Array = np.maximum(ranking.rank() - self.free_ranks, 0)
        return self.mass(ranking, block) + self.penalty * excess


class Saps(AdaptiveScore):
    """u·p at rank 1, else p_max + (rank − 2 + u)·rank_weight. Huang et al. (2024)."""

    name: Literal["saps"] = "saps"
    rank_weight: Weight = 0.2

    def in_order(self, ranking: Ranking, block: Batch) -> Array:
        rank, u, largest = ranking.rank(), self.u(block), ranking.p[:, :1]
        return np.where(rank == 1, u * largest, largest + (rank - 2 + u) * self.rank_weight)
