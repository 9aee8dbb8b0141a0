"""The built-in neural routes, each built from a task."""

from collections.abc import Sequence

import numpy as np
from flax import nnx

from sagnac.bench.routes.interface import Builder, Task, UnsuitableError
from sagnac.bench.routes.networks import cao
from sagnac.bench.routes.networks.augment import jostle
from sagnac.bench.routes.networks.cnn import Cnn, FusionCnn
from sagnac.bench.routes.networks.flax_learner import PIECE_SIZE, FlaxLearner
from sagnac.bench.routes.networks.robust_route import RobustRoute
from sagnac.bench.routes.networks.route import NetworkRoute


def _paper_route(module: nnx.Module, task: Task, mending: bool = True) -> NetworkRoute:
    return NetworkRoute(FlaxLearner(module, PIECE_SIZE), task, mending=mending, hook=jostle)


def _single_branch(channels: Sequence[int], task: Task) -> NetworkRoute:
    module = Cnn(channels, task.n_samples, task.n_classes, np.random.default_rng(task.seed))
    loop_alone = task.inputs == "hybrid" and tuple(channels) == (task.n_channels - 1,)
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


NETWORK_ROUTES: dict[str, Builder] = {
    "cnn": cnn,
    "cnn-a": cnn_a,
    "cnn-b": cnn_b,
    "fusion-cnn": fusion_cnn,
    "cao-cnn": cao_cnn,
    "robust-net": RobustRoute,
}
