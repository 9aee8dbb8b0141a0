"""One-against-one RBF machines. Kernels are matrix products, which is many times faster than libsvm's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import sklearn
from sklearn.svm import SVC

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Machine:
    vectors: np.ndarray
    weights: np.ndarray
    """(vector, pair of classes). A positive decision favours the first of the pair."""
    bias: np.ndarray
    gamma: float
    """In units of 1 / number of features."""

    @cached_property
    def _norms(self) -> np.ndarray:
        return _squared_norms(self.vectors)

    def decisions(self, x: np.ndarray) -> np.ndarray:
        batches = (x[start : start + _ROWS_AT_ONCE] for start in range(0, len(x), _ROWS_AT_ONCE))
        kernels = (_kernel(batch, self.vectors, self.gamma, self._norms) for batch in batches)
        return np.concatenate([kernel @ self.weights + self.bias for kernel in kernels])


def _squared_norms(x: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", x, x)


def squared_distances(x: np.ndarray, vectors: np.ndarray, norms: np.ndarray | None = None) -> np.ndarray:
    distances = (-2 * x) @ vectors.T
    distances += _squared_norms(x)[:, None]
    distances += _squared_norms(vectors) if norms is None else norms
    return distances


def _kernel(x: np.ndarray, vectors: np.ndarray, gamma: float, norms: np.ndarray | None = None) -> np.ndarray:
    kernel = squared_distances(x, vectors, norms)
    kernel *= -gamma / x.shape[1]
    return np.exp(kernel, out=kernel)


def fit_machine(kernel: np.ndarray, y: np.ndarray, c: float, weighted: bool) -> tuple[np.ndarray, np.ndarray]:
    """Weights (segment, pair) and biases (pair) such that `kernel @ weights + bias` are the decisions."""
    with sklearn.config_context(assume_finite=True):
        svc = SVC(C=c, kernel="precomputed", class_weight="balanced" if weighted else None).fit(kernel, y)
    pairs = list(combinations(range(len(svc.classes_)), 2))
    weights, owner = np.zeros((len(y), len(pairs))), y[svc.support_]
    for pair, (first, second) in enumerate(pairs):
        for label, row in ((first, second - 1), (second, first)):
            weights[svc.support_[owner == label], pair] = svc.dual_coef_[row, owner == label]
    sign = -1 if len(pairs) == 1 else 1  # scikit-learn flips the sign for two classes
    return sign * weights, sign * svc.intercept_


def fit_machines(
    x: np.ndarray, y: np.ndarray, gamma: float, penalties: Sequence[float], weighted: bool, max_exact: int
) -> list[Machine]:
    """A machine for each penalty. Past `max_exact` segments it is the mean of machines on shards, in linear time."""
    shards = _shards(y, -(-len(y) // max_exact))
    n_classes = y.max() + 1
    weights = np.zeros((len(penalties), len(y), n_classes * (n_classes - 1) // 2))
    biases = np.zeros((len(penalties), weights.shape[-1]))
    for rows in shards:
        kernel = _kernel(x[rows], x[rows], gamma)
        for index, c in enumerate(penalties):
            weight, bias = fit_machine(kernel, y[rows], c, weighted)
            weights[index, rows] += weight / len(shards)
            biases[index] += bias / len(shards)
        del kernel
    support = np.count_nonzero(weights, axis=-1) > 0
    return [
        Machine(x[used], weight[used], bias, gamma) for used, weight, bias in zip(support, weights, biases, strict=True)
    ]


def _shards(y: np.ndarray, count: int) -> list[np.ndarray]:
    """Each class dealt round the shards; one too small to go round is in all of them."""
    members = [np.flatnonzero(y == label) for label in range(y.max() + 1)]
    return [
        np.concatenate([rows[shard::count] if len(rows) >= count else rows for rows in members])
        for shard in range(count)
    ]
