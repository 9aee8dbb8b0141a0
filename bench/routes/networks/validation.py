"""What is chosen on validation data: the epoch to keep, when to stop, and the temperature."""

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

Logits = Float[np.ndarray, "segment label"]
PerSegment = Float[np.ndarray, " segment"]


def brier_scores(logits: Logits, labels: np.ndarray) -> PerSegment:
    """Bounded, unlike the log loss, which a few confident errors drive up while accuracy is still rising."""
    return ((softmax(logits, axis=1) - np.eye(logits.shape[1])[labels]) ** 2).sum(axis=1)


def standard_error(values: PerSegment, recordings: np.ndarray | None) -> float:
    """Of their mean. The segments of a recording rise and fall together, so it counts as one draw."""
    deviations = values - values.mean()
    sums = [deviations]
    if recordings is not None:
        sums.append(np.bincount(np.unique(recordings, return_inverse=True)[1], deviations))
    variances = [(part**2).sum() * len(part) / (len(part) - 1) for part in sums if len(part) > 1]
    return float(np.sqrt(max(variances, default=np.inf))) / len(values)


class StoppingRule:
    """Keep the latest epoch that is not clearly worse than the best, and stop after `patience` that are.

    The best epoch of a small validation set is mostly luck, and later weights have had the smaller steps.
    """

    def __init__(self, patience: int, recordings: np.ndarray | None = None) -> None:
        self._patience, self._recordings = patience, recordings
        self._scores: list[PerSegment] = []
        self.kept_epoch = 0

    def keeps(self, scores: PerSegment) -> bool:
        """Record the next epoch's scores, and say whether its weights are now the ones to keep."""
        self._scores.append(scores)
        if not self._clearly_worse(scores, min(self._scores, key=np.mean)):
            self.kept_epoch = len(self._scores)
        return self.kept_epoch == len(self._scores)

    @property
    def exhausted(self) -> bool:
        return len(self._scores) - self.kept_epoch >= self._patience

    @property
    def still_improving(self) -> bool:
        """Whether the last epoch clearly beats all of the first three quarters. One epoch cannot show otherwise."""
        earlier = self._scores[: len(self._scores) * 3 // 4]
        return not earlier or self._clearly_worse(min(earlier, key=np.mean), self._scores[-1])

    def _clearly_worse(self, scores: PerSegment, others: PerSegment) -> bool:
        """Whether the mean of `scores` is higher by more than two standard errors of the paired difference."""
        gaps = scores - others
        return bool(gaps.mean() > 2 * standard_error(gaps, self._recordings) + 1e-3)


def fit_temperature(logits: Logits, labels: np.ndarray, weights: PerSegment) -> float:
    """The divisor of the logits that minimises the log loss.

    The targets allow for one unseen error, so that a few segments, all right, do not buy certainty.
    """
    n_segments, n_classes = logits.shape
    doubt = 1 / (n_segments + 2)
    targets = (1 - doubt) * np.eye(n_classes)[labels] + doubt / n_classes

    def log_loss(log_temperature: float) -> float:
        return -float(weights @ (targets * log_softmax(logits / np.exp(log_temperature), axis=1)).sum(axis=1))

    return float(np.exp(minimize_scalar(log_loss, bounds=np.log([0.25, 100]), method="bounded").x))
