"""A user's Flax module or PyTorch model as a route, under the same scales, budget and stopping rule as ours."""

import copy
import inspect
import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from flax import linen, nnx
from flax.core import DenyList

from sagnac.bench.routes.interface import Examples, Task
from sagnac.bench.routes.networks.flax_learner import FlaxLearner
from sagnac.bench.routes.networks.route import NetworkRoute
from sagnac.bench.routes.networks.scales import spread_sample
from sagnac.bench.routes.networks.trainer import Learner
from sagnac.errors import SagnacError

log = logging.getLogger("sagnac")

NOTICEABLE_ROUNDING, HARMFUL_ROUNDING = 0.01, 0.1
"""As shares of a channel's standard deviation in a segment."""
_TRAINING_FLAGS = {"train": True, "training": True, "is_training": True, "deterministic": False}


def flax_route(make_module: Callable[[Task], Any], task: Task, takes: str = "signals") -> NetworkRoute:
    """`make_module(task)` gives an NNX or Linen module from (segment, channel, time) to logits."""
    module, batch = make_module(task), _trial_batch(task, takes)

    def learner() -> Learner:
        return FlaxLearner(LinenNetwork(module, task.seed, batch) if isinstance(module, linen.Module) else module)

    return _checked_route(learner, task, takes)


def torch_route(make_module: Callable[[Task], Any], task: Task, takes: str = "signals") -> NetworkRoute:
    """`make_module(task)` gives a `torch.nn.Module` from (segment, channel, time) to logits."""
    import torch

    from sagnac.bench.routes.networks.torch_learner import TorchLearner

    torch.manual_seed(task.seed)
    module = copy.deepcopy(make_module(task))  # in case `make_module` hands out one model for every seed and fold
    double = all(weight.dtype == torch.float64 for weight in module.parameters())
    return _checked_route(lambda: TorchLearner(module, task.seed), task, takes, np.float64 if double else np.float32)


class LinenNetwork(nnx.Module):
    """Tells a Linen module whether it is training, by whichever usual keyword it has, and keeps its statistics."""

    def __init__(self, module: linen.Module, seed: int, batch: np.ndarray) -> None:
        self.deterministic = True
        self.flags = tuple(
            name for name in inspect.signature(type(module).__call__).parameters if name in _TRAINING_FLAGS
        )
        self.linen = nnx.bridge.ToNNX(module, rngs=nnx.Rngs(seed)).lazy_init(batch, **self._mode())

    def __call__(self, x: Any) -> Any:
        return self.linen(x, mutable=not self.deterministic and DenyList(("params", "intermediates")), **self._mode())

    def _mode(self) -> dict[str, bool]:
        return {name: _TRAINING_FLAGS[name] != self.deterministic for name in self.flags}


class RawNetworkRoute(NetworkRoute):
    """A network on the stored samples, in its own precision.

    Where that would round the signal away beside its offset, each channel's usual offset in training is subtracted.
    """

    def __init__(self, learner: Learner, task: Task, precision: type) -> None:
        super().__init__(learner, task, view="raw", scaling=None)
        self._precision, self._origin = precision, np.zeros((1, task.n_channels, 1))

    def _prepared(self, train: Examples) -> Examples:
        sample, self._origin = spread_sample(train.x), np.zeros_like(self._origin)
        if max(_rounding(x, x.astype(self._precision)) for x in sample.batches(16)) > NOTICEABLE_ROUNDING:
            log.warning("float32 cannot hold these raw samples, so the network gets them less each channel's offset.")
            means = np.concatenate([x.mean(axis=2) for x in sample.batches(16)])
            self._origin = np.median(means, axis=0).round()[None, :, None]
        return super()._prepared(train)

    def mend(self, x: np.ndarray) -> np.ndarray:
        x = x - self._origin if self._origin.any() else x
        rounded: np.ndarray = x.astype(self._precision, copy=False)
        if _rounding(x, rounded) > HARMFUL_ROUNDING:
            raise SagnacError(
                "a segment's offset is so far from the usual one in training that float32 would round its signal "
                'away; give the network takes = "signals", or use a PyTorch model in float64'
            )
        return rounded

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | {"origin": self._origin}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        super().load_state(state)
        self._origin = state["origin"]


def _rounding(x: np.ndarray, rounded: np.ndarray) -> float:
    """The largest error of any channel that varies, as a share of its standard deviation."""
    if x.dtype == rounded.dtype:
        return 0.0
    varies = np.ptp(x, axis=2) > 0
    return float(((x - rounded).std(axis=2)[varies] / x.std(axis=2)[varies]).max(initial=0))


def _trial_batch(task: Task, takes: str) -> np.ndarray:
    return np.zeros((2, task.n_channels, task.n_raw_samples if takes == "raw" else task.n_samples), np.float32)


def _checked_route(
    make_learner: Callable[[], Learner], task: Task, takes: str, precision: type = np.float32
) -> NetworkRoute:
    """Try the network on one batch, so that a wrong shape shows before any training."""
    batch, length = _trial_batch(task, takes), "n_raw_samples" if takes == "raw" else "n_samples"
    wanted = f"(segment, {task.n_channels} channels, {batch.shape[2]} samples) to (segment, {task.n_classes} classes)"
    remedy = f"it must map {wanted}: size it from task.n_channels, task.{length} and task.n_classes"
    try:
        learner = make_learner()
        shape = learner.logits((batch,)).shape
    except Exception as error:  # the user's network decides what it raises
        raise SagnacError(f"the network fails on a trial batch ({error}); {remedy}") from error
    if shape != (len(batch), task.n_classes):
        raise SagnacError(f"the network gives shape {shape} for {len(batch)} segments; {remedy}")
    return RawNetworkRoute(learner, task, precision) if takes == "raw" else NetworkRoute(learner, task)
