"""Drawing and weighting segments class by class, for the routes that are not networks."""

import numpy as np

from sagnac.bench.routes.interface import Task

REMEDIES = ("class-weights", "balanced-sampling", "logit-adjustment")
FEW = 20
"""No class is thinned below this many segments, and one with fewer in held-out data has less say there."""


def say(task: Task, y: np.ndarray) -> np.ndarray:
    """What each held-out segment counts for, with a mean of 1. A remedy aims at equally likely classes."""
    weights = np.ones(len(y)) if task.imbalance == "plain" else 1 / np.maximum(np.bincount(y), FEW)[y]
    return weights / weights.mean()


def sampled(task: Task, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Those of `rows` to learn from."""
    return rows[balanced_sample(y[rows])] if task.imbalance == "balanced-sampling" else rows


def balanced_sample(y: np.ndarray, size: int | None = None) -> np.ndarray:
    """The positions of `size` segments of each class, by default about as many as the rarest has. Some may repeat."""
    members = _shuffled_classes(y)
    size = size or min(max(FEW, min(map(len, members))), max(map(len, members)))
    return np.sort(np.concatenate([np.resize(rows, size) for rows in members]))


def thinned(y: np.ndarray, share: float) -> np.ndarray:
    """The positions of a fixed random share of each class."""
    return np.sort(np.concatenate([rows[: max(FEW, round(share * len(rows)))] for rows in _shuffled_classes(y)]))


def _shuffled_classes(y: np.ndarray) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.permutation(np.flatnonzero(y == label)) for label in range(y.max() + 1)]
