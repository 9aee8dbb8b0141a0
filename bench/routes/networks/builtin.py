"""The built-in neural routes, each built from a task."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx

from sagnac.bench.routes.interface import Examples, Fit, Task, UnsuitableError
from sagnac.bench.routes.networks import cao
from sagnac.bench.routes.networks.augmentation import Augmentation
from sagnac.bench.routes.networks.cnn import Cnn, FusionCnn
from sagnac.bench.routes.networks.flax_learner import PIECE_SIZE, FlaxLearner, in_batches
from sagnac.bench.routes.networks.imbalance import BALANCING
from sagnac.bench.routes.networks.probe import Summaries, fit_probe
from sagnac.bench.routes.networks.robust import Front, Parts, RobustNet
from sagnac.bench.routes.networks.route import NetworkRoute
from sagnac.bench.routes.networks.scales import Scales, fit_sensor_scales
from sagnac.bench.routes.networks.validation import PerOpinion

log = logging.getLogger("sagnac")

ALL_PARTS = Parts()
SENSOR_OPINIONS = ("both sensors", "the φ-OTDR", "the loop")
EVEN_SEGMENTS = 100
"""With this many training segments, the committee and the probes start out equally trusted. A saved network that
is fine-tuned counts as having had as many already."""
PROBE_SEGMENTS = 2048
"""About the most that a probe is fitted on."""
PIECE_SAMPLES = 1 << 18
"""Of a batch, worked through at a time. The committee's temporaries for more are paged in afresh at every step."""


class RobustRoute(NetworkRoute):
    refits = False
    """Whether labels are so few that it should go on to learn from the validation data too."""

    def __init__(self, task: Task, parts: Parts = ALL_PARTS) -> None:
        hybrid = task.inputs.has_both
        if task.quantity == "unknown":
            # Nothing then says that gains are arbitrary, or that the top of the band holds only noise.
            parts = replace(parts, noise_floor=False)
        self._lean = np.ones(task.n_classes)  # other than 1 only in intensity models saved up to 0.2.0
        module = RobustNet(task.n_samples, task.n_classes, hybrid, parts, np.random.default_rng(task.seed))
        self._front = module.front
        super().__init__(
            FlaxLearner(module, min(max(PIECE_SAMPLES // (task.n_channels * task.n_samples), 1), PIECE_SIZE)),
            task,
            scaling=partial(fit_sensor_scales, hybrid=hybrid),
            mending=parts.mending,
            hook=Augmentation(task, "robust", warps=True),
            opinions=(*SENSOR_OPINIONS, "the φ-OTDR's probe", "the loop's probe") if hybrid else ("network", "probe"),
        )

    def fit(self, train: Examples, validation: Examples) -> Fit:
        self.refits, self._lean = len(train) < self.task.training.min_epoch_segments, np.ones(self.task.n_classes)
        return super().fit(train, validation)

    def refit(self, examples: Examples) -> None:
        """From few labels it goes on with the weights and scales that it has, which takes a quarter of the time."""
        if self.refits:
            examples = self._mended(examples)
            self._trainer.initial = self.learner.state() | self._fit_probes(examples)
            self._trainer.extend(examples)
        else:
            super().refit(examples)

    def _prior_trust(self, n_segments: int) -> PerOpinion:
        probes = np.array(["probe" in name for name in self.opinions])
        learnt = n_segments + EVEN_SEGMENTS * self._fine_tuning
        return np.where(probes, EVEN_SEGMENTS / probes.sum(), learnt / (~probes).sum())

    def _prepared(self, train: Examples) -> Examples:
        train = super()._prepared(train)
        self._trainer.initial |= self._fit_probes(train)
        return train

    def _fit_probes(self, train: Examples) -> dict[str, np.ndarray]:
        task, step = self.task, -(-len(train) // PROBE_SEGMENTS)
        rows = np.concatenate([np.flatnonzero(train.y == label)[::step] for label in range(task.n_classes)])
        summarise = partial(_summaries, self._front, self.learner.scales)
        batches = [in_batches(summarise, (x,)) for x in train.x.take(rows).batches(64)]
        probes = [
            fit_probe(np.concatenate(sensor), train.y[rows], task.n_classes, task.imbalance in BALANCING)
            for sensor in zip(*batches, strict=True)
        ]
        return {f"probes.{i}.{name}": array for i, probe in enumerate(probes) for name, array in probe.items()}

    def predict_proba(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        weighted = super().predict_proba(x, *others) * self._lean
        return weighted / weighted.sum(axis=1, keepdims=True)

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | ({"prior": self._lean} if self._lean.max() > 1 else {})

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        super().load_state(state)
        self._lean = state.get("prior", np.ones(self.task.n_classes))
        if self._lean.max() > 1:
            log.warning(
                "This robust-net was saved with a lean: it multiplies the background's probability by %.1f, and so "
                "misses faint events. Train it again to be rid of that.",
                self._lean.max(),
            )


@partial(jax.jit, static_argnums=0)
def _summaries(front: Front, scales: Scales, batch: tuple[np.ndarray]) -> list[Summaries]:
    return front(scales.apply(*batch))[1]


def _paper_route(module: nnx.Module, task: Task, mending: bool = True, **options: Any) -> NetworkRoute:
    learner = FlaxLearner(module, PIECE_SIZE)
    return NetworkRoute(learner, task, mending=mending, hook=Augmentation(task, "basic"), **options)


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
    hybrid, rng = task.inputs.has_both, np.random.default_rng(task.seed)
    module = FusionCnn(*_branches(task), task.n_samples, task.n_classes, rng, hybrid)
    return _paper_route(module, task, opinions=SENSOR_OPINIONS) if hybrid else _paper_route(module, task)


def cao_cnn(task: Task) -> NetworkRoute:
    if task.n_raw_samples < cao.MIN_SAMPLES:
        raise UnsuitableError(
            f"it needs at least {cao.MIN_SAMPLES:,} samples, and segments have {task.n_raw_samples:,}"
        )
    module = cao.CaoCnn(task.n_channels, task.n_raw_samples, task.n_classes, np.random.default_rng(task.seed))
    task = task.model_copy(update={"training": task.training.model_copy(update=cao.OPTIMISER)})
    return NetworkRoute(FlaxLearner(module, PIECE_SIZE), task, view="cao-image", scaling=None)


robust_net = RobustRoute
