"""The SVM routes: an RBF machine on features, kept as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sagnac.bench.routes.interface import Examples, Fit, Task, UnsuitableError
from sagnac.bench.routes.kernel import (
    Machine,
    class_probabilities,
    fit_machine,
    fit_machines,
    fit_sharpness,
    squared_distances,
)

SEARCH_SEGMENTS = 2500
"""Layout and width are searched on at most this many training segments; the penalty then on all of them."""
CLIP = 8.0
FEW = 20
"""No class is thinned below this many segments, and one with fewer in validation data has less say there."""


class Verdict(NamedTuple):
    """How a machine does on validation data. Log loss breaks ties in the error."""

    error: float
    loss: float
    sharpness: float


@dataclass(frozen=True)
class Scaling:
    """From (segment, channel, feature) to scaled vectors."""

    sorted_channels: int
    """Each feature is sorted over this many leading channels, so that it no longer matters which one saw the event."""
    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, sorted_channels: int = 0, min_max: bool = False) -> "Scaling":
        flat = _flatten(x, sorted_channels)
        offset, scale = (flat.min(0), np.ptp(flat, axis=0)) if min_max else (flat.mean(0), flat.std(0))
        return cls(sorted_channels, offset, np.where(np.ptp(flat, axis=0) > 0, scale, np.inf))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.clip((_flatten(x, self.sorted_channels) - self.offset) / self.scale, -CLIP, CLIP)


def _flatten(x: np.ndarray, sorted_channels: int) -> np.ndarray:
    x = x.astype(np.float64)
    x[:, :sorted_channels].sort(axis=1)
    return x.reshape(len(x), -1)


class SvmRoute:
    """`coupled` makes it the probabilistic SVM, which decides by posteriors instead of votes.

    `as_published` keeps Cao's min-max scaling, C = 1 and gamma = 1 / features instead of searching.
    """

    remedies = ("class-weights", "balanced-sampling", "logit-adjustment")
    scaling: Scaling
    machine: Machine
    sharpness: float
    prior: np.ndarray
    """What posteriors are divided by: other than 1 only in models saved up to 0.2.0."""

    def __init__(self, task: Task, takes: tuple[str, ...], coupled: bool = False, as_published: bool = False) -> None:
        if task.imbalance == "focal-loss":
            raise UnsuitableError("an SVM minimises the hinge loss, so focal loss does not apply")
        self.task, self.takes, self.coupled, self.as_published = task, takes, coupled, as_published

    def fit(self, train: Examples, validation: Examples) -> Fit:
        (x, y), held, counts = self._sample(train), validation.x[:], np.bincount(train.y)
        self.prior = np.ones(len(counts))
        self._shift = _margin_shifts(counts) * (self.task.imbalance == "logit-adjustment")
        sorted_channels, gamma, penalties = 0, 1.0, [1.0]
        if not self.as_published:
            few = _thin(y, SEARCH_SEGMENTS / len(y))
            sorted_channels, gamma = self._search(x[few], y[few], held, validation.y)
            penalties = list(self.task.svm.c)
        self.scaling, machines = self._learn(x, y, sorted_channels, gamma, penalties)
        scaled = self.scaling(held)
        judged = [self._judge(machine.decisions(scaled), validation.y) for machine in machines]
        best = min(range(len(machines)), key=judged.__getitem__)
        self.machine, self.sharpness, self._penalty = machines[best], judged[best].sharpness, penalties[best]
        chosen = {"c": penalties[best], "gamma": gamma, "sorted_channels": self.scaling.sorted_channels > 0}
        return Fit(size=self.machine.vectors.size + self.machine.weights.size, chosen=chosen)

    def refit(self, examples: Examples) -> None:
        """New scales and a new machine, with the layout, width, penalty, sharpness and adjustment of `fit`."""
        (x, y), layout = self._sample(examples), self.scaling.sorted_channels
        self.scaling, (self.machine,) = self._learn(x, y, layout, self.machine.gamma, [self._penalty])

    def _sample(self, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        balanced = self.task.imbalance == "balanced-sampling"
        kept = balanced_sample(examples.y) if balanced else np.arange(len(examples))
        return examples.x[kept], examples.y[kept]

    def _learn(
        self, x: np.ndarray, y: np.ndarray, sorted_channels: int, gamma: float, penalties: list[float]
    ) -> tuple[Scaling, list[Machine]]:
        scaling = Scaling.fit(x, sorted_channels, min_max=self.as_published)
        machines = fit_machines(scaling(x), y, gamma, penalties, self._weighted, self.task.svm.max_exact_segments)
        return scaling, [replace(machine, bias=machine.bias - self._shift) for machine in machines]

    @property
    def _weighted(self) -> bool:
        return self.task.imbalance == "class-weights"

    def _search(self, x: np.ndarray, y: np.ndarray, held: np.ndarray, held_y: np.ndarray) -> tuple[int, float]:
        otdr_channels = self.task.n_channels - self.task.inputs.has_both
        found = {}
        for sorted_channels in (0, otdr_channels) if otdr_channels > 1 else (0,):
            scaling = Scaling.fit(x, sorted_channels)
            vectors = scaling(x)
            within, across = squared_distances(vectors, vectors), squared_distances(scaling(held), vectors)
            for gamma in self.task.svm.gamma:
                kernel, held_kernel = (np.exp(-gamma / vectors.shape[1] * distances) for distances in (within, across))
                for c in self.task.svm.c:
                    weights, bias = fit_machine(kernel, y, c, self._weighted)
                    found[sorted_channels, gamma, c] = self._judge(held_kernel @ weights + bias - self._shift, held_y)
        return min(found, key=found.__getitem__)[:2]

    def _judge(self, decisions: np.ndarray, y: np.ndarray) -> Verdict:
        sharpness, loss = fit_sharpness(decisions, y, self.task.n_classes)
        wrong = self._posterior(decisions, sharpness).argmax(1) != y
        weight = None if self.task.imbalance == "plain" else 1 / np.maximum(np.bincount(y), FEW)[y]
        return Verdict(round(float(np.average(wrong, weights=weight)), 9), loss, sharpness)

    def _posterior(self, decisions: np.ndarray, sharpness: float) -> np.ndarray:
        return class_probabilities(decisions, self.task.n_classes, sharpness, by_votes=not self.coupled)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        odds = self._posterior(self.machine.decisions(self.scaling(x)), self.sharpness) / self.prior
        return (odds / odds.sum(1, keepdims=True)).astype(np.float32)  # float64's last bits depend on the batch

    def state(self) -> dict[str, np.ndarray]:
        machine = {name: getattr(self.machine, name) for name in ("vectors", "weights", "bias", "gamma")}
        parts = vars(self.scaling) | machine | {"sharpness": self.sharpness, "prior": self.prior}
        return {name: np.asarray(value) for name, value in parts.items()}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        self.scaling = Scaling(int(state["sorted_channels"]), state["offset"], state["scale"])
        self.machine = Machine(state["vectors"], state["weights"], state["bias"], float(state["gamma"]))
        self.sharpness, self.prior = float(state["sharpness"]), state["prior"]


def _margin_shifts(counts: np.ndarray) -> np.ndarray:
    """Logit adjustment for a hinge loss: how far each pair's boundary moves towards its commoner class.

    The two margins then go as count ** -1/4, which minimises the bound on the balanced error. A hinge loss does not
    learn the log prior, so subtracting that would carry the boundary right through the commoner class.
    """
    first, second = (counts[side] ** 0.25 for side in np.triu_indices(len(counts), 1))
    return (first - second) / (first + second)


def balanced_sample(y: np.ndarray, size: int | None = None) -> np.ndarray:
    """The positions of `size` segments of each class, by default about as many as the rarest has. Some may repeat."""
    members = _shuffled_classes(y)
    size = size or min(max(FEW, min(map(len, members))), max(map(len, members)))
    return np.sort(np.concatenate([np.resize(rows, size) for rows in members]))


def _thin(y: np.ndarray, share: float) -> np.ndarray:
    """The positions of a fixed random share of each class."""
    return np.sort(np.concatenate([rows[: max(FEW, round(share * len(rows)))] for rows in _shuffled_classes(y)]))


def _shuffled_classes(y: np.ndarray) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.permutation(np.flatnonzero(y == label)) for label in range(y.max() + 1)]
