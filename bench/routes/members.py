"""The classifiers of `auto` that take one vector a segment, as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy  # loads its parts on first use

from sagnac.bench.routes.classes import thinned
from sagnac.bench.routes.kernel import squared_distances

MAX_CENTRES = 2000
"""With more segments than this, a ridge is the best fit to all of them that has about this many centres."""
ROWS_AT_ONCE = 2048
CLIP = 6.0
GRID = 2.0**-9
"""Scaled features are multiples of this. Their dot products are then exact in float32, and so alike in any batch."""
ROUNDING = 1e-5
"""Features are logarithms and shares, so one that varies less than this is constant in any unit."""
PRIOR_SEGMENTS = 4
"""A feature's variance within classes is drawn towards its whole variance, as by so many more segments."""
RIDGE_SHARPNESS = 6.0
"""From least-squares outputs to log probabilities, until held-out segments say better."""
TREES, TREE_SEGMENTS, TREE_FEATURE_SHARE = 100, 4000, 0.1
PRIOR_VOTES = 2.0


@dataclass(frozen=True)
class Ridge:
    """Kernel ridge regression on the classes. A feature counts for more the less it varies within them."""

    offset: np.ndarray
    spread: np.ndarray
    relevance: np.ndarray
    """Scaled so that the kernel is exp(-squared distance)."""
    centres: np.ndarray
    norms: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, counts: np.ndarray, gamma: float, penalties: Sequence[float]
    ) -> list["Ridge"]:
        """One for each penalty. `counts` is what each segment counts for, and `gamma` is in 1 / number of features."""
        targets = np.eye(y.max() + 1)[y]
        bias = np.average(targets, axis=0, weights=counts)
        offset, spread, relevance = _scales(x, y, gamma)
        chosen = thinned(y, MAX_CENTRES / len(y))
        centres = _scaled(x[chosen], offset, spread, relevance)
        ridge = cls(offset, spread, relevance, centres, np.einsum("ij,ij->i", centres, centres), np.empty(0), bias)
        among = ridge.kernel(x[chosen]).astype(np.float64)
        if len(chosen) == len(y):
            gram, moments, roughness = among, targets - bias, np.diag(1 / counts)
        else:
            gram, moments, roughness = 0 * among, 0 * targets[chosen], among + 1e-3 * np.eye(len(among))
            for start in range(0, len(y), ROWS_AT_ONCE):
                rows = slice(start, start + ROWS_AT_ONCE)
                root = np.sqrt(counts[rows, None])
                kernel = ridge.kernel(x[rows]) * root
                gram += kernel.T @ kernel
                moments += kernel.T @ ((targets[rows] - bias) * root)
        factors = (scipy.linalg.cho_factor(gram + penalty * roughness, overwrite_a=True) for penalty in penalties)
        return [replace(ridge, weights=scipy.linalg.cho_solve(factor, moments)) for factor in factors]

    def kernel(self, x: np.ndarray) -> np.ndarray:
        scaled = _scaled(x, self.offset, self.spread, self.relevance)
        return np.exp(-squared_distances(scaled, self.centres, self.norms))

    def scores(self, x: np.ndarray) -> np.ndarray:
        return RIDGE_SHARPNESS * (self.kernel(x) @ self.weights + self.bias)

    @property
    def size(self) -> int:
        return self.centres.size + self.weights.size


def _scales(x: np.ndarray, y: np.ndarray, gamma: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    counts = np.bincount(y)
    means = np.stack([x[y == label].mean(axis=0, dtype=np.float64) for label in range(len(counts))])
    within = sum(((x[y == label] - mean.astype(x.dtype)) ** 2).sum(axis=0) for label, mean in enumerate(means))
    offset = counts @ means / len(y)
    variance = (within + counts @ (means - offset) ** 2) / len(y)
    variance[variance < ROUNDING**2] = np.inf
    relevance = 1 / (within / variance + PRIOR_SEGMENTS)
    relevance *= gamma / relevance.sum()
    return offset.astype(np.float32), np.sqrt(variance).astype(np.float32), np.sqrt(relevance).astype(np.float32)


def _scaled(x: np.ndarray, offset: np.ndarray, spread: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    return np.rint(np.clip((x - offset) / spread, -CLIP, CLIP) * (relevance / GRID)) * GRID


@dataclass(frozen=True)
class Forest:
    """Extremely randomised trees, grown until each leaf holds one class. All their nodes are in one table."""

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    """(node, side). A leaf's are itself."""
    labels: np.ndarray
    n_classes: int

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, counts: np.ndarray, seed: int) -> "Forest":
        from sklearn.ensemble import ExtraTreesClassifier  # slow to load, and predicting needs none of it

        drawing = {"bootstrap": True, "max_samples": TREE_SEGMENTS} if len(y) > TREE_SEGMENTS else {}
        grown = ExtraTreesClassifier(TREES, max_features=TREE_FEATURE_SHARE, random_state=seed, n_jobs=-1, **drawing)
        return cls.of(grown.fit(x, y, sample_weight=counts if np.ptp(counts) else None).estimators_)

    @classmethod
    def of(cls, estimators: Sequence) -> "Forest":
        trees = [estimator.tree_ for estimator in estimators]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        sides = [np.c_[tree.children_left, tree.children_right] for tree in trees]
        children = [np.where(pair < 0, np.arange(len(pair))[:, None], pair) for pair in sides]
        return cls(
            roots,
            np.concatenate([tree.feature.clip(0) for tree in trees], dtype=np.int32),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate([pair + root for pair, root in zip(children, roots, strict=True)], dtype=np.int32),
            np.concatenate([tree.value[:, 0].argmax(axis=1) for tree in trees], dtype=np.int16),
            trees[0].value.shape[2],
        )

    def votes(self, x: np.ndarray) -> np.ndarray:
        segments, nodes = np.arange(len(x)).repeat(len(self.roots)), np.tile(self.roots, len(x))
        moving = np.arange(len(nodes))
        while len(moving):
            at = nodes[moving]
            beyond = x[segments[moving], self.features[at]] > self.thresholds[at]
            nodes[moving] = following = self.children[at, beyond.view(np.int8)]
            moving = moving[following != at]
        classes = int(self.n_classes)
        return np.bincount(segments * classes + self.labels[nodes], minlength=len(x) * classes).reshape(-1, classes)

    def scores(self, x: np.ndarray) -> np.ndarray:
        return np.log(self.votes(x) + PRIOR_VOTES)

    @property
    def size(self) -> int:
        return 2 * len(self.features)
