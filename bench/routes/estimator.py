"""A user's estimator, from scikit-learn or like one, as a route."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from sagnac.bench.routes.classes import balanced_sample
from sagnac.bench.routes.interface import Examples, Task, UnsuitableError
from sagnac.bench.routes.svm import Scaling
from sagnac.bench.signals.settings import FAMILIES
from sagnac.errors import SagnacError


class EstimatorRoute:
    """Anything with `fit(X, y)`. X is (segment, feature) or (segment, channel, time), and scaled unless raw."""

    def __init__(self, estimator: Any, takes: str, task: Task) -> None:
        self.takes = FAMILIES if takes == "features" else (takes,)
        self.estimator, self.n_classes, self.remedy = estimator, task.n_classes, task.imbalance
        _check_remedy(estimator, task)
        if isinstance(estimator, BaseEstimator):
            unseeded = [
                key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
            ]
            self.estimator = clone(estimator).set_params(**dict.fromkeys(unseeded, task.seed))

    def fit(self, train: Examples, validation: Examples) -> None:
        x = train.x[:]
        if self.takes == FAMILIES:
            self._scale: Any = Scaling.fit(x)
        elif self.takes == ("raw",):
            self._scale = np.asarray
        else:
            level = np.median([segment.std(-1, dtype=np.float64) for segment in x], axis=0)
            self._scale = partial(
                np.multiply, (1 / np.where(level > 0, level, np.inf))[None, :, None].astype(np.float32)
            )
        x, y, counts, weights = self._scale(x), train.y, np.bincount(train.y), {}
        if self.remedy == "class-weights" and (keyword := _weight_keyword(self.estimator)):
            weights = {keyword: compute_sample_weight("balanced", y)}
        elif self.remedy in ("class-weights", "balanced-sampling"):
            rows = balanced_sample(y, counts.max() if self.remedy == "class-weights" else None)
            x, y = x[rows], y[rows]
        self.estimator.fit(x, y, **weights)
        self._counts = counts
        if self.remedy == "logit-adjustment" and np.isin(self._probabilities(validation.x[:]), (0, 1)).all():
            raise SagnacError(
                f"{type(self.estimator).__name__} gives only probabilities of 0 and 1, which "
                "imbalance=logit-adjustment cannot move; choose class-weights or balanced-sampling"
            )

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        probabilities = self._probabilities(x)
        if self.remedy != "logit-adjustment" or probabilities.shape[1:] != self._counts.shape:
            return probabilities
        odds = probabilities / self._counts
        return odds / odds.sum(1, keepdims=True)

    def _probabilities(self, x: np.ndarray) -> np.ndarray:
        x = self._scale(x)
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self.estimator.predict_proba(x))
        if not hasattr(self.estimator, "decision_function"):
            return np.eye(self.n_classes)[self.estimator.predict(x)]
        margins = self.estimator.decision_function(x)
        return softmax(margins if margins.ndim == 2 else np.stack([np.zeros_like(margins), margins], axis=1), axis=1)


def _check_remedy(estimator: Any, task: Task) -> None:
    if task.imbalance == "focal-loss":
        raise UnsuitableError("it minimises its own loss, so imbalance=focal-loss does not apply")
    if task.imbalance == "logit-adjustment" and not hasattr(estimator, "predict_proba"):
        raise UnsuitableError("it has no predict_proba, so imbalance=logit-adjustment has no probabilities to adjust")
    parameters = estimator.get_params() if isinstance(estimator, BaseEstimator) else {}
    weighted = any(key.endswith("class_weight") and value is not None for key, value in parameters.items())
    if weighted and task.imbalance in ("class-weights", "logit-adjustment"):
        raise UnsuitableError(f"it has its own class_weight, so imbalance={task.imbalance} would correct it twice")


def _weight_keyword(estimator: Any) -> str | None:
    """The argument of `fit` that takes a weight for each segment to the classifier, if there is one."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = _weight_keyword(last)
        # Metadata routing forbids such keywords, and a step that resamples would leave the weights behind.
        plain = type(estimator) is Pipeline and not get_config()["enable_metadata_routing"]
        return f"{name}__{keyword}" if keyword and plain else None
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
