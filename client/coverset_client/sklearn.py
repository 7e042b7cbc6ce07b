"""Wraps a fitted scikit-learn model, with the calls and the shapes that MAPIE's users know.

The model runs here. Its outputs go to the service, which answers and records them.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from coverset_client.answers import Answers, Array, Regions
from coverset_client.clients import Client
from coverset_client.errors import UnusableInput, warn_of
from coverset_client.modelling import Score
from coverset_client.records import Record

__all__ = ["ConformalClassifier", "ConformalRegressor"]


class _Wrapper(ABC):
    _usual_score: str
    calibration_: Record
    """The calibration that `calibrate` made."""

    def __init__(
        self,
        estimator: Any,
        predictor: str,
        *,
        model_version: str,
        alpha: float | None = None,
        score: Score | None = None,
        client: Client | None = None,
    ) -> None:
        """`model_version` names this fit of the estimator, so give every new fit a new one.

        `alpha` is 0.1 unless it is given. Without a `client`, one is made from COVERSET_URL and COVERSET_KEY.
        """
        self.estimator, self.predictor, self.model_version = estimator, predictor, model_version
        self.alpha, self.score, self.client = alpha, score or self._usual_score, client

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves the client out, so that no key is saved with a model."""
        return self.__dict__ | {"client": None}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self.predictor!r}, model {self.model_version!r}>"

    def _connected(self) -> Client:
        self.client = self.client or Client()
        return self.client

    @abstractmethod
    def _outputs(self, X: Any) -> dict[str, Any]:
        """Gives the model's outputs, as keywords of `Client.predict`."""

    def _declared(self) -> dict[str, Any]:
        return {}

    def calibrate(self, X: Any, y: Any, *, publish: Mapping[str, Any] | None = None, **fields: Any) -> Self:
        """Calibrates on data that the model was not fitted on, and puts the result into service.

        Keywords go to `Client.calibrate`, and those in `publish`, such as "policy", to `Client.publish`.
        """
        client, examples = self._connected(), {**self._outputs(X), **self._declared(), "label": y, **fields}
        self.calibration_ = client.calibrate(
            model_version=self.model_version, score=self.score, alpha=self.alpha or 0.1, **examples
        )
        client.publish(self.predictor, self.calibration_, **publish or {})
        return self

    def answer(self, X: Any, **fields: Any) -> Answers:
        """Gives the whole answers, with their actions and ids. Keywords go to `Client.predict`."""
        outputs = self._outputs(X)
        answers = self._connected().predict(
            self.predictor, model_version=self.model_version, **outputs, **fields
        )
        if self.alpha is not None and not np.allclose(answers.alphas, self.alpha, rtol=0):
            message = (
                f"{self.predictor} serves alpha {answers.alphas[-1]}, not {self.alpha}. Calibrate again."
            )
            warn_of({"warnings": [{"code": "other_alpha", "message": message}]})
        return answers

    def _levels(self, X: Any, fields: dict[str, Any]) -> list[Regions]:
        answers = self.answer(X, **fields)
        return [answers, *answers.by_alpha.values()]


class ConformalClassifier(_Wrapper):
    """Gives sets for a classifier that has `predict_proba`."""

    _usual_score = "lac"

    def _declared(self) -> dict[str, Any]:
        return {"classes": self.estimator.classes_}

    def _outputs(self, X: Any) -> dict[str, Any]:
        if not hasattr(self.estimator, "predict_proba"):
            raise UnusableInput("The estimator has no predict_proba. Wrap it in CalibratedClassifierCV.")
        # They go by name, since the calibration may have been made elsewhere, with another order.
        columns = np.asarray(self.estimator.predict_proba(X)).T
        return {
            "probabilities": dict(zip(np.asarray(self.estimator.classes_).tolist(), columns, strict=True))
        }

    def predict_set(self, X: Any, **fields: Any) -> tuple[Array, Array]:
        """Gives the model's own predictions, (n,), and the sets, (n, classes, levels).

        Only the sets have a guarantee. Their columns follow the estimator's `classes_`. The first level is
        the calibration's alpha, and any others are the predictor's `extra_alphas`.
        """
        levels = self._levels(X, fields)
        place = {_spelt(name): column for column, name in enumerate(levels[0].classes or ())}
        order = [place[_spelt(name)] for name in np.asarray(self.estimator.classes_).tolist()]
        return self.estimator.predict(X), np.stack([level.sets[:, order] for level in levels], axis=-1)


def _spelt(name: Any) -> str:
    """The service stores the class 1.0 as 1, and as "1" if only a file's header named it."""
    return (
        str(name).lower() if isinstance(name, bool) else str(int(name) if isinstance(name, float) else name)
    )


class ConformalRegressor(_Wrapper):
    """Gives intervals for a regressor with one target."""

    _usual_score = "absolute_residual"

    def _outputs(self, X: Any) -> dict[str, Any]:
        return {"prediction": self.estimator.predict(X)}

    def predict_interval(self, X: Any, **fields: Any) -> tuple[Array, Array]:
        """Gives the model's own predictions, (n,), and the intervals' lower and upper ends, (n, 2, levels).

        The first level is the calibration's alpha, and any others are the predictor's `extra_alphas`.
        """
        ends = [np.stack([level.lower, level.upper], axis=1) for level in self._levels(X, fields)]
        return self.estimator.predict(X), np.stack(ends, axis=-1)
