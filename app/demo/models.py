"""Two models' outputs on data that they were not trained on. scripts/make_demo_data.py makes the files.

digits.csv: "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI Machine Learning
Repository). diabetes.csv: the patients of "Least Angle Regression" (B. Efron, T. Hastie, I. Johnstone and
R. Tibshirani, 2004).
"""

import csv
from collections.abc import Callable
from importlib.resources import files
from textwrap import wrap
from typing import Literal, NamedTuple

from app.demo.client import Json

Part = Literal["development", "calibration", "service"]
CLASSES = list(range(10))
# This maps a pixel's ink, 0 to 3, to a shade. Two characters make a pixel about square.
_SHADES = str.maketrans({str(ink): 2 * shade for ink, shade in enumerate("░▒▓█")})


class Model(NamedTuple):
    name: str
    """The name of the model's predictor, and unless `file` is set of its CSV file."""
    description: str
    recipe: Json
    score: str
    policy: Json
    read: Callable[[dict[str, str]], Json]
    rivals: tuple[str, ...] = ()
    """Scores to compare with `score`, on the development part."""
    file: str = ""

    @property
    def version(self) -> str:
        return f"{self.name}-1"

    def rows(self, part: Part, without: str = "") -> list[Json]:
        """Returns one part's rows. Leave out `label` to get items, or `metadata` to get examples."""
        table = files("app.demo").joinpath(f"{self.file or self.name}.csv").read_text(encoding="utf-8")
        return [
            {field: value for field, value in self.read(row).items() if field != without}
            for row in csv.DictReader(table.splitlines())
            if row["part"] == part
        ]


def _image(row: dict[str, str]) -> Json:
    return {
        "id": row["id"],
        "label": int(row["label"]),
        "probabilities": [float(row[f"p_{digit}"]) for digit in CLASSES],
        "metadata": {"Image": "\n".join(wrap(row["pixels"], 8)).translate(_SHADES)},
    }


def _patient(row: dict[str, str]) -> Json:
    age = int(row["age"])
    return {
        "id": row["id"],
        **{field: float(row[field]) for field in ("label", "lower", "upper")},
        "group": "under 50" if age < 50 else "50 and over",
        "metadata": {"Age": age, "Body mass index": float(row["bmi"]), "Blood pressure": float(row["bp"])},
    }


DIGITS = Model(
    "digits",
    "Handwritten digits, by logistic regression",
    recipe={"alpha": 0.05, "classes": CLASSES},
    score="lac",
    policy={"on_empty": "review", "max_size": 1, "on_oversized": "abstain"},
    read=_image,
    rivals=("aps", "raps", "margin"),
)
TRIAGE = Model(
    "triage",
    "The same digits, read automatically where at most 5% of those readings are wrong",
    recipe={"alpha": 0.05, "classes": CLASSES, "control": "accepted_error"},
    score="lac",
    policy={"on_empty": "review", "spot_check": 0.02},
    read=_image,
    file="digits",
)
DIABETES = Model(
    "diabetes",
    "Progression of diabetes after a year, by quantile regression",
    recipe={"alpha": 0.1},
    score="cqr",
    policy={"max_width": 240, "on_oversized": "review"},
    read=_patient,
)
