"""The bodies of a backtest's request and reply."""

from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from app.calibrating.calibrations.schemas import NewCalibration, Notice
from app.conformal.diagnostics import Number
from app.inputs.fields import Share


class NewBacktest(NewCalibration):
    calibrate_on: Annotated[int, Field(ge=1, lt=2**31, description="So many of the first rows calibrate.")]
    every: Annotated[int, Field(ge=1, lt=2**31, description="So many rows are predicted at a time.")] = 1
    delay: Annotated[int, Field(ge=0, lt=2**31, description="Labels lag by so many rows.")] = 0


class Figures(TypedDict):
    coverage: float
    median_width: NotRequired[Number]
    mean_size: NotRequired[float]
    infinite_rate: float
    """The share of answers that an infinite threshold gave."""


class Period(Figures):
    first_row: int
    """Counted from 0, among all the rows that were sent."""
    rows: int


class Course(Figures):
    over_time: list[Period]


class Backtest(TypedDict):
    alpha: Share
    predictions: int
    fixed: Course
    adaptive: Course
    warnings: list[Notice]
