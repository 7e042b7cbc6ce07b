from typing import Annotated

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from app.inputs.fields import Share, ShareText


class PlanQuery(BaseModel):
    alpha: ShareText
    n: Annotated[int, Field(ge=1, le=10**9)] | None = None
    tolerance: ShareText | None = Field(None, description="With `confidence`, in place of `n`.")
    confidence: ShareText | None = Field(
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
    realised_coverage_90: tuple[float, float]
