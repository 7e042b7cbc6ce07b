"""The queries and replies of the planner and of splits."""

from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field, field_validator
from typing_extensions import TypedDict

from app.inputs.fields import Fields, LevelText, Name, Share, ShareText


class PlanQuery(BaseModel):
    alpha: LevelText
    n: Annotated[int, Field(ge=1, le=10**9)] | None = None
    tolerance: ShareText | None = Field(None, description="With `confidence`, in place of `n`.")
    confidence: LevelText | None = Field(
        None, description="With `n`: plans a calibration that has this `confidence` option."
    )


class Plan(TypedDict):
    alpha: Share
    tolerance: Share | None
    confidence: Share | None
    n: int
    k: int
    min_n: int
    expected_coverage: float
    realised_coverage_90: Annotated[tuple[float, ...], Field(min_length=2, max_length=2)]
    """Not `tuple[float, float]`, whose `prefixItems` Schemathesis cannot check here."""


class SplitFields(Fields):
    fractions: Annotated[dict[Name, Share], Field(min_length=2, max_length=1000)]
    seed: Annotated[int, Field(ge=-(2**63), lt=2**64)] = 0

    @field_validator("fractions")
    @classmethod
    def _whole(cls, fractions: dict[str, Decimal]) -> dict[str, Decimal]:
        # The slack lets three thirds pass.
        if abs((total := sum(fractions.values(), Decimal(0))) - 1) > Decimal("0.001"):
            raise ValueError(f"sum to {total}, not 1")
        return fractions


class Splits(TypedDict):
    assignments: list[str]
