"""Every grouping scored by one network, which is trained with a new grouping for each segment."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from sagnac.bench.grouping.halvings import Grouping, membership
from sagnac.bench.grouping.network import AnyGroupingCnn
from sagnac.bench.grouping.scores import validation_scores
from sagnac.bench.routes.interface import Examples, Task
from sagnac.bench.routes.networks.augment import shift_in_time
from sagnac.bench.routes.networks.flax_learner import FlaxLearner
from sagnac.bench.routes.networks.route import NetworkRoute
from sagnac.bench.routes.networks.trainer import Arguments

GROUPINGS_AT_ONCE = 66
SOFTENING = 4
"""Calibrated logits are divided by this, so that a wider margin still counts where every segment is right."""


def rank_groupings(
    groupings: Sequence[Grouping], task: Task, train: Examples, validation: Examples
) -> list[dict[str, float]]:
    """Each grouping's scores on the same validation segments, from the same weights. `likelihood` is softened."""
    module = AnyGroupingCnn(task.n_channels, task.n_samples, task.n_classes, np.random.default_rng(task.seed))
    route = NetworkRoute(FlaxLearner(module), task, mending=True, hook=_shift_and_deal, validation_hook=_deal)
    route.fit(train, validation)
    size = min(GROUPINGS_AT_ONCE, len(groupings))
    # The last block is filled with repeats, so that one compiled shape serves all.
    blocks = np.resize(membership(groupings), (-(-len(groupings) // size), 1, size, task.n_channels))
    predicted, p_true = [], []
    for segment, label in zip(map(route.mend, validation.x.batches(1)), validation.y, strict=True):
        logits = np.concatenate([route.learner.logits((segment, block))[0] for block in blocks])[: len(groupings)]
        predicted.append(logits.argmax(axis=1))
        p_true.append(softmax(logits.astype(np.float64) / (SOFTENING * route.temperature), axis=1)[:, label].copy())
    columns = zip(np.transpose(predicted), np.transpose(p_true), strict=True)
    return [validation_scores(*column, validation.y, task) for column in columns]


def _deal(rng: np.random.Generator, x: np.ndarray) -> Arguments:
    """The batch, and a random half of the channels for each segment."""
    segments, channels, _ = x.shape
    return x, rng.permuted(np.tile(np.arange(channels, dtype=np.float32) % 2, (segments, 1)), axis=1)


def _shift_and_deal(rng: np.random.Generator, x: np.ndarray) -> Arguments:
    return _deal(rng, *shift_in_time(rng, x))
