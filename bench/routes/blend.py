"""Several classifiers as one: a weighted product of their probabilities, fitted on held-out predictions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # loads its parts on first use

from sagnac.bench.routes.classes import say
from sagnac.bench.routes.interface import Examples, Task, nested, part
from sagnac.bench.routes.kernel import platt_targets

SHARPNESS_SPREAD, SHARE_SPREAD, BIAS_SPREAD = 1.5, 0.2, 0.2
"""Standard deviations of the priors: each member is calibrated already, all count alike, and no class is favoured."""
LEAST_SHARE = 0.05
"""A member with less of the weight, or of the best one's lead over guessing, is left out and then costs nothing."""
DECISIVE_NATS = 2.0
"""A smaller difference in the held-out log loss may well be luck."""
LEAST_PROBABILITY = 1e-6

Scores = Mapping[str, np.ndarray]
"""Each member's (segment, class) log probabilities, but for a constant. NaN for segments that were not held out."""


def log_scores(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.astype(np.float64) + LEAST_PROBABILITY)


class HeldOut:
    """The labels of the held-out segments, and how much they prove."""

    @classmethod
    def of(cls, scores: Iterable[np.ndarray], examples: Examples, task: Task) -> "HeldOut | None":
        """The segments that have all these scores; None if they are of one class, which any constant gets right."""
        rows = np.flatnonzero(np.isfinite(np.sum([found[:, 0] for found in scores], axis=0)))
        return cls(examples, rows, task) if len(set(examples.y[rows])) > 1 else None

    def __init__(self, examples: Examples, rows: np.ndarray, task: Task) -> None:
        y, self.rows = examples.y[rows], rows
        recordings = len(y) if examples.recordings is None else len(set(examples.recordings[rows]))
        # Segments of one recording are neither independent nor one: they count as the geometric mean of the two.
        self._weights = say(task, y)[:, None] * np.sqrt(recordings / len(y))
        self._targets = platt_targets(y, task.n_classes)
        # A bias would undo a remedy for imbalance, and would rule out a class that was never held out.
        self.fits_bias = task.imbalance == "plain" and len(set(y)) == task.n_classes

    def loss(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """The summed log loss in nats, and its gradient."""
        logs = scipy.special.log_softmax(logits, axis=1)
        return -float(np.vdot(self._weights * self._targets, logs)), self._weights * (np.exp(logs) - self._targets)

    def solve(self, scores: np.ndarray, usual: float, spread: float, biased: bool = False) -> "Solution":
        """The likeliest weights, none negative, of (member, held-out segment, class) scores."""
        members, classes = len(scores), scores.shape[2]
        start = np.r_[np.full(members, usual), np.zeros(classes)]
        precision = np.r_[np.full(members, spread), np.full(classes, BIAS_SPREAD)] ** -2.0

        def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
            loss, slope = self.loss(np.tensordot(values[:members], scores, 1) + values[members:])
            pull = precision * (values - start)
            return loss + pull @ (values - start) / 2, np.r_[np.tensordot(scores, slope), slope.sum(0)] + pull

        bounds = [(0, None)] * members + [(None, None) if biased else (0, 0)] * classes
        best = scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds)
        return Solution(best.x[:members], best.x[members:], float(best.fun))

    def calibrate(self, scores: np.ndarray) -> "Solution":
        """One member alone, from its scores for all the examples."""
        return self.solve(scores[None, self.rows], 1.0, SHARPNESS_SPREAD)


class Solution(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray
    loss: float


@dataclass(frozen=True)
class Blend:
    weights: dict[str, float]
    """Of the members that have any."""
    sharpness: dict[str, float]
    """What calibrates each of them alone."""
    bias: np.ndarray

    @classmethod
    def fit(cls, scores: Scores, examples: Examples, task: Task) -> "Blend":
        """On the segments that every member held out. Without any, members count alike."""
        if (held := HeldOut.of(scores.values(), examples, task)) is None:
            return cls(dict.fromkeys(scores, 1 / len(scores)), dict.fromkeys(scores, 1.0), np.zeros(task.n_classes))
        alone = {name: held.calibrate(found) for name, found in scores.items()}
        guessing = held.loss(np.zeros((len(held.rows), task.n_classes)))[0]
        most = max(guessing - found.loss for found in alone.values())
        # A few unlucky segments must not silence every member, or all classes would tie.
        sharpness = {
            name: max(found.weights[0], LEAST_SHARE)
            for name, found in alone.items()
            if most < DECISIVE_NATS or guessing - found.loss > LEAST_SHARE * most
        }
        while True:
            calibrated = np.stack([scores[name][held.rows] * factor for name, factor in sharpness.items()])
            shares, bias, _ = held.solve(calibrated, 1 / len(calibrated), SHARE_SPREAD, held.fits_bias)
            if len(shares) == 1 or shares.min() > LEAST_SHARE * shares.sum():
                return cls(dict(zip(sharpness, np.maximum(shares, LEAST_SHARE).tolist(), strict=True)), sharpness, bias)
            del sharpness[list(sharpness)[shares.argmin()]]

    def logits(self, scores: Scores) -> np.ndarray:
        return sum((weight * self.sharpness[name] * scores[name] for name, weight in self.weights.items()), self.bias)

    def __call__(self, scores: Scores) -> np.ndarray:
        logits = self.logits(scores)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def shares(self, members: Iterable[str]) -> dict[str, float]:
        """For the report."""
        return {f"{name} weight": round(self.weights.get(name, 0) / sum(self.weights.values()), 2) for name in members}

    def state(self) -> dict[str, np.ndarray]:
        return nested("weight", self.weights) | nested("sharpness", self.sharpness) | {"bias": self.bias}

    @classmethod
    def of(cls, state: Mapping[str, np.ndarray]) -> "Blend":
        return cls(part("weight", state), part("sharpness", state), state["bias"])
