"""RBF machines as plain arrays, and class probabilities from their one-against-one decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import scipy  # loads its parts on first use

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
    import sklearn.svm  # slow to load, and predicting needs none of it

    with sklearn.config_context(assume_finite=True):
        svc = sklearn.svm.SVC(C=c, kernel="precomputed", class_weight="balanced" if weighted else None).fit(kernel, y)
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


def class_probabilities(decisions: np.ndarray, n_classes: int, sharpness: float, by_votes: bool) -> np.ndarray:
    """Coupled posteriors. With `by_votes` the class with the most votes trades places with the likeliest."""
    margins = _margins(decisions, n_classes)
    probabilities = scipy.special.softmax(_logits(margins, sharpness), axis=1)
    if by_votes:
        rows, elected, likeliest = np.arange(len(margins)), (margins > 0).sum(-1).argmax(1), probabilities.argmax(1)
        swapped = probabilities[rows, likeliest], probabilities[rows, elected]
        probabilities[rows, elected], probabilities[rows, likeliest] = swapped
    return probabilities


def platt_targets(y: np.ndarray, n_classes: int) -> np.ndarray:
    """Softened labels, or a few error-free segments would call for infinite confidence."""
    doubt = 1 / (len(y) + 2)
    return np.where(np.arange(n_classes) == y[:, None], 1 - doubt, doubt / (n_classes - 1))


def fit_sharpness(decisions: np.ndarray, y: np.ndarray, n_classes: int) -> tuple[float, float]:
    """The sharpness with the least log loss, and that loss."""
    margins, targets = _margins(decisions, n_classes), platt_targets(y, n_classes)

    def loss(log_sharpness: float) -> float:
        return -np.vdot(targets, scipy.special.log_softmax(_logits(margins, np.exp(log_sharpness)), axis=1)) / len(y)

    best = scipy.optimize.minimize_scalar(loss, bounds=(-4, 4), method="bounded", options={"xatol": 0.02})
    return float(np.exp(best.x)), float(best.fun)


def _margins(decisions: np.ndarray, n_classes: int) -> np.ndarray:
    """(segment, i, j): the decision for class i against class j."""
    margins = np.zeros((len(decisions), n_classes, n_classes))
    first, second = np.triu_indices(n_classes, 1)
    margins[:, first, second], margins[:, second, first] = decisions, -decisions
    return margins


def _logits(margins: np.ndarray, sharpness: float) -> np.ndarray:
    """With Platt's sigmoid for each pair, p_j / p_i = exp(-sharpness * d_ij), and these sum over j to 1 / p_i."""
    return -np.log(np.exp(np.clip(-sharpness * margins, -60, 60)).sum(-1))
