"""What validation data decides for a network: the epoch to keep, its temperature, and the trust in each opinion."""

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from sagnac.bench.routes.interface import Examples

Logits = Float[np.ndarray, "segment label"]
Opinions = Float[np.ndarray, "segment opinion label"]
"""The logits of each of a network's outputs, such as one for each sensor. Most networks have one."""
PerSegment = Float[np.ndarray, " segment"]
PerOpinion = Float[np.ndarray, " opinion"]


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


def _doubted_targets(labels: np.ndarray, n_classes: int) -> Logits:
    """They allow for one unseen error, so that a few segments, all right, do not buy certainty."""
    doubt = 1 / (len(labels) + 2)
    return (1 - doubt) * np.eye(n_classes)[labels] + doubt / n_classes


def fit_temperature(logits: Logits, labels: np.ndarray, weights: PerSegment) -> float:
    """The divisor of the logits that minimises the log loss."""
    targets = _doubted_targets(labels, logits.shape[1])

    def log_loss(log_temperature: float) -> float:
        return -float(weights @ (targets * log_softmax(logits / np.exp(log_temperature), axis=1)).sum(axis=1))

    return float(np.exp(minimize_scalar(log_loss, bounds=np.log([0.25, 100]), method="bounded").x))


PRIOR_RECORDINGS = 3.0
"""How much the prior of `fit_trust` counts, in validation recordings."""


def fit_trust(opinions: Opinions, validation: Examples, weights: PerSegment, prior: PerOpinion) -> PerOpinion:
    """A weight for each opinion, the largest 1, under which their sum has the least log loss.

    That multiplies their posteriors, each to its own power. A Dirichlet prior on their shares of the sum's spread
    decides where a few recordings cannot.
    """
    if opinions.shape[1] == 1:
        return np.ones(1)
    opinions = opinions - opinions.mean(axis=2, keepdims=True)
    spreads = np.sqrt((opinions**2).mean(axis=(0, 2))) + 1e-3
    opinions, targets = opinions / spreads[:, None], _doubted_targets(validation.y, opinions.shape[2])
    draws = len(validation) if validation.recordings is None else len(np.unique(validation.recordings))
    weights, counts = weights[:, None] * draws / weights.sum(), PRIOR_RECORDINGS * prior / prior.sum()

    def loss_and_gradient(logs: PerOpinion) -> tuple[float, PerOpinion]:
        log_p = log_softmax(np.exp(logs) @ opinions, axis=1)
        slopes = np.exp(logs) * np.einsum("sl,sol->o", weights * (np.exp(log_p) - targets), opinions)
        loss = -(weights * targets * log_p).sum() - counts @ log_softmax(logs)
        return loss, slopes - counts + counts.sum() * softmax(logs)

    start = np.log(prior / prior.sum())
    trust = np.exp(minimize(loss_and_gradient, start, jac=True, bounds=[(-12, 4)] * len(prior)).x) / spreads
    return trust / trust.max()


def as_opinions(logits: np.ndarray) -> Opinions:
    return logits.reshape(len(logits), -1, logits.shape[-1]).astype(np.float64)
