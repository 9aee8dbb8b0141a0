"""A user's Flax module or PyTorch model as a route, under the same scales, budget and stopping rule as ours."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from flax import linen, nnx

from sagnac.bench.routes.interface import Task
from sagnac.bench.routes.networks.flax_learner import FlaxLearner
from sagnac.bench.routes.networks.route import NetworkRoute
from sagnac.bench.routes.networks.trainer import Learner
from sagnac.errors import SagnacError


def flax_route(make_module: Callable[[Task], Any], task: Task) -> NetworkRoute:
    """`make_module(task)` gives an NNX or Linen module from (segment, channel, time) to logits."""
    module = make_module(task)
    if isinstance(module, linen.Module):
        module = nnx.bridge.ToNNX(module, rngs=nnx.Rngs(task.seed)).lazy_init(_trial_batch(task))
    return _checked_route(FlaxLearner(module), task)


def torch_route(make_module: Callable[[Task], Any], task: Task) -> NetworkRoute:
    """`make_module(task)` gives a `torch.nn.Module` from (segment, channel, time) to logits."""
    import torch

    from sagnac.bench.routes.networks.torch_learner import TorchLearner

    torch.manual_seed(task.seed)
    # A copy, in case `make_module` hands out one model for every seed and fold.
    return _checked_route(TorchLearner(copy.deepcopy(make_module(task)), task.seed), task)


def _trial_batch(task: Task) -> np.ndarray:
    return np.zeros((2, task.n_channels, task.n_samples), np.float32)


def _checked_route(learner: Learner, task: Task) -> NetworkRoute:
    """Try the network on one batch, so that a wrong shape shows before any training."""
    batch = _trial_batch(task)
    wanted = f"(segment, {task.n_channels} channels, {task.n_samples} samples) to (segment, {task.n_classes} classes)"
    remedy = f"it must map {wanted}: size it from task.n_channels, task.n_samples and task.n_classes"
    try:
        shape = learner.logits((batch,)).shape
    except (RuntimeError, TypeError, ValueError) as error:
        raise SagnacError(f"the network fails on a trial batch ({error}); {remedy}") from error
    if shape != (len(batch), task.n_classes):
        raise SagnacError(f"the network gives shape {shape} for {len(batch)} segments; {remedy}")
    return NetworkRoute(learner, task)
