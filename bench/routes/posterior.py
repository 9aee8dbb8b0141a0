"""Class probabilities from an SVM's one-against-one decisions."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax


def class_probabilities(decisions: np.ndarray, n_classes: int, sharpness: float, by_votes: bool) -> np.ndarray:
    """Coupled posteriors. With `by_votes` the class with the most votes trades places with the likeliest."""
    margins = _margins(decisions, n_classes)
    probabilities = softmax(_logits(margins, sharpness), axis=1)
    if by_votes:
        rows, elected, likeliest = np.arange(len(margins)), (margins > 0).sum(-1).argmax(1), probabilities.argmax(1)
        swapped = probabilities[rows, likeliest], probabilities[rows, elected]
        probabilities[rows, elected], probabilities[rows, likeliest] = swapped
    return probabilities


def fit_sharpness(decisions: np.ndarray, y: np.ndarray, n_classes: int) -> tuple[float, float]:
    """The sharpness with the least log loss, and that loss.

    Targets are softened as Platt's are, or a few error-free segments would call for infinite confidence.
    """
    margins, doubt = _margins(decisions, n_classes), 1 / (len(y) + 2)
    targets = np.where(np.arange(n_classes) == y[:, None], 1 - doubt, doubt / (n_classes - 1))

    def loss(log_sharpness: float) -> float:
        return -np.vdot(targets, log_softmax(_logits(margins, np.exp(log_sharpness)), axis=1)) / len(y)

    best = minimize_scalar(loss, bounds=(-4, 4), method="bounded", options={"xatol": 0.02})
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
