"""The two routes that only a grouping search trains: one screens a grouping, and one ranks them all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from sagnac.bench.evaluation import metrics
from sagnac.bench.grouping.halvings import Grouping, membership
from sagnac.bench.grouping.network import AnyGroupingCnn
from sagnac.bench.routes.interface import Examples, Fit, Task
from sagnac.bench.routes.networks.augmentation import shift_in_time
from sagnac.bench.routes.networks.flax_learner import FlaxLearner
from sagnac.bench.routes.networks.route import NetworkRoute
from sagnac.bench.routes.networks.trainer import Arguments
from sagnac.bench.routes.registry import BUILT_IN

GROUPINGS_AT_ONCE = 66
SOFTENING = 4
"""Calibrated logits are divided by this, so that a wider margin still counts where every segment is right."""


def validation_scores(predicted: np.ndarray, p_true: np.ndarray, y: np.ndarray, task: Task) -> dict[str, float]:
    """The four metrics, and `likelihood`: the geometric mean of the probability given to the true class.

    Likelihood still tells groupings apart when accuracy, which moves in whole segments and stops at 1, cannot.
    """
    background = None if task.background_class is None else task.classes.index(task.background_class)
    found = metrics.scores(metrics.tally(y, predicted, task.n_classes), background)
    likelihood = np.exp(np.log(np.maximum(p_true, np.finfo(float).tiny)).mean())
    return {name: float(found[name]) for name in metrics.METRICS} | {"likelihood": float(likelihood)}


class ScreeningRoute:
    """The fusion network with the channels moved to the branches, not the branches to the channels.

    That changes only which channel each random draw of the augmentation falls on, and one compiled network serves
    every grouping.
    """

    takes = ("signals",)

    def __init__(self, task: Task) -> None:
        self._order = [*task.branch_a, *task.branch_b]
        self._task = task.model_copy(update=Grouping.of(range(len(task.branch_a)), task.n_channels)._asdict())

    def fit(self, train: Examples, validation: Examples) -> Fit | None:
        self._route = BUILT_IN["fusion-cnn"].build(self._task)
        return self._route.fit(*(replace(part, x=part.x.channels(self._order)) for part in (train, validation)))

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return self._route.predict_proba(x[:, self._order])


class RankingRoute(NetworkRoute):
    """One network, trained with a new grouping for each segment. It predicts under the first of `groupings`."""

    def __init__(self, groupings: Sequence[Grouping], task: Task) -> None:
        module = AnyGroupingCnn(task.n_channels, task.n_samples, task.n_classes, np.random.default_rng(task.seed))
        super().__init__(FlaxLearner(module), task, mending=True, hook=_shift_and_deal, validation_hook=_deal)
        self._in_a = membership(groupings)

    def fit(self, train: Examples, validation: Examples) -> Fit:
        """`chosen` has each grouping's scores on the same validation segments, from the same weights."""
        fit, count = super().fit(train, validation), len(self._in_a)
        size = min(GROUPINGS_AT_ONCE, count)
        # The last block is filled with repeats, so that one compiled shape serves all.
        blocks = np.resize(self._in_a, (-(-count // size), 1, size, self.task.n_channels))
        predicted, p_true = [], []
        for segment, label in zip(map(self.mend, validation.x.batches(1)), validation.y, strict=True):
            logits = np.concatenate([self.learner.logits((segment, block))[0] for block in blocks])[:count]
            predicted.append(logits.argmax(axis=1))
            p_true.append(softmax(logits.astype(np.float64) / (SOFTENING * self.temperature), axis=1)[:, label].copy())
        columns = zip(np.transpose(predicted), np.transpose(p_true), strict=True)
        return replace(fit, chosen={"scores": [validation_scores(*pair, validation.y, self.task) for pair in columns]})

    def predict_proba(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        return super().predict_proba(x, self._in_a[:1].repeat(len(x), axis=0))


def _deal(rng: np.random.Generator, x: np.ndarray) -> Arguments:
    """The batch, and a random half of the channels for each segment."""
    segments, channels, _ = x.shape
    return x, rng.permuted(np.tile(np.arange(channels, dtype=np.float32) % 2, (segments, 1)), axis=1)


def _shift_and_deal(rng: np.random.Generator, x: np.ndarray) -> Arguments:
    return _deal(rng, *shift_in_time(rng, x))
