"""The built-in neural routes, each built from a task."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from flax import nnx

from sagnac.bench.routes.interface import Examples, Task, UnsuitableError
from sagnac.bench.routes.networks import cao
from sagnac.bench.routes.networks.augmentation import RobustAugmentation, jostle
from sagnac.bench.routes.networks.cnn import Cnn, FusionCnn
from sagnac.bench.routes.networks.flax_learner import PIECE_SIZE, FlaxLearner
from sagnac.bench.routes.networks.robust import Parts, RobustNet
from sagnac.bench.routes.networks.route import NetworkRoute
from sagnac.bench.routes.networks.scales import fit_sensor_scales
from sagnac.bench.routes.networks.trainer import unchanged

log = logging.getLogger("sagnac")

ALL_PARTS = Parts()


class RobustRoute(NetworkRoute):
    def __init__(self, task: Task, parts: Parts = ALL_PARTS) -> None:
        hybrid = task.inputs.has_both
        if task.quantity == "unknown":
            # Nothing then says that gains are arbitrary, or that the top of the band holds only noise.
            parts = replace(parts, noise_floor=False)
        self._augmentation = RobustAugmentation(task)
        self._prior = np.ones(task.n_classes)  # other than 1 only in intensity models saved up to 0.2.0
        module = RobustNet(task.n_samples, task.n_classes, hybrid, parts, np.random.default_rng(task.seed))
        super().__init__(
            FlaxLearner(module, PIECE_SIZE),
            task,
            scaling=partial(fit_sensor_scales, hybrid=hybrid),
            mending=parts.mending,
            hook=self._augmentation if parts.augmentation else unchanged,
        )

    def _prepared(self, train: Examples) -> Examples:
        self._augmentation.collect_backgrounds(self._mended(train))
        self._prior = np.ones(self.task.n_classes)
        return super()._prepared(train)

    def predict_proba(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        weighted = super().predict_proba(x, *others) * self._prior
        return weighted / weighted.sum(axis=1, keepdims=True)

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | ({"prior": self._prior} if self.task.quantity == "intensity" else {})

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        super().load_state(state)
        self._prior = state.get("prior", np.ones(self.task.n_classes))
        if self._prior.max() > 1:
            log.warning(
                "This robust-net was saved with a lean: it multiplies the background's probability by %.1f, and so "
                "misses faint events. Train it again to be rid of that.",
                self._prior.max(),
            )


def _paper_route(module: nnx.Module, task: Task, mending: bool = True) -> NetworkRoute:
    return NetworkRoute(FlaxLearner(module, PIECE_SIZE), task, mending=mending, hook=jostle)


def _single_branch(channels: Sequence[int], task: Task) -> NetworkRoute:
    module = Cnn(channels, task.n_samples, task.n_classes, np.random.default_rng(task.seed))
    loop_alone = task.inputs.has_both and tuple(channels) == (task.n_channels - 1,)
    return _paper_route(module, task, mending=not loop_alone)


def _branches(task: Task) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if not (task.branch_a and task.branch_b):
        raise UnsuitableError("it needs two branches, and the input has one channel")
    return task.branch_a, task.branch_b


def cnn(task: Task) -> NetworkRoute:
    return _single_branch(range(task.n_channels), task)


def cnn_a(task: Task) -> NetworkRoute:
    return _single_branch(_branches(task)[0], task)


def cnn_b(task: Task) -> NetworkRoute:
    return _single_branch(_branches(task)[1], task)


def fusion_cnn(task: Task) -> NetworkRoute:
    module = FusionCnn(*_branches(task), task.n_samples, task.n_classes, np.random.default_rng(task.seed))
    return _paper_route(module, task)


def cao_cnn(task: Task) -> NetworkRoute:
    if task.n_raw_samples < cao.MIN_SAMPLES:
        raise UnsuitableError(
            f"it needs at least {cao.MIN_SAMPLES:,} samples, and segments have {task.n_raw_samples:,}"
        )
    module = cao.CaoCnn(task.n_channels, task.n_raw_samples, task.n_classes, np.random.default_rng(task.seed))
    task = task.model_copy(update={"training": task.training.model_copy(update=cao.OPTIMISER)})
    return NetworkRoute(FlaxLearner(module, PIECE_SIZE), task, view="cao-image", scaling=None)


robust_net = RobustRoute
