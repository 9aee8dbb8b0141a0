"""`robust-net` as a route: mended signals, one scale for each sensor, and its own augmentation."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from sagnac.bench.routes.interface import Examples, Fit, Task
from sagnac.bench.routes.networks.flax_learner import PIECE_SIZE, FlaxLearner
from sagnac.bench.routes.networks.imbalance import BALANCING
from sagnac.bench.routes.networks.mishaps import Mishaps
from sagnac.bench.routes.networks.robust import Parts, RobustNet
from sagnac.bench.routes.networks.route import NetworkRoute
from sagnac.bench.routes.networks.scales import fit_sensor_scales
from sagnac.bench.routes.networks.trainer import unchanged

ALL_PARTS = Parts()
INTENSITY_BACKGROUND_ODDS = 2.0
"""In intensity, a faint event and ordinary ambient strain on steep speckle look alike, so the prior decides between
them. Training sets are mostly threats and a fibre is mostly calm: background gets at least these odds against all."""


class RobustRoute(NetworkRoute):
    def __init__(self, task: Task, parts: Parts = ALL_PARTS) -> None:
        hybrid = task.inputs == "hybrid"
        if task.quantity == "unknown":
            # Nothing then says that gains are arbitrary, or that the top of the band holds only noise.
            parts = replace(parts, noise_floor=False)
        self._mishaps = Mishaps(task)
        self._prior = np.ones(task.n_classes)
        module = RobustNet(task.n_samples, task.n_classes, hybrid, parts, np.random.default_rng(task.seed))
        super().__init__(
            FlaxLearner(module, PIECE_SIZE),
            task,
            scaling=partial(fit_sensor_scales, hybrid=hybrid),
            mending=parts.mending,
            hook=self._mishaps if parts.augmentation else unchanged,
        )

    def fit(self, train: Examples, validation: Examples) -> Fit:
        self._mishaps.collect_backgrounds(self._mended(train))
        self._prior = prior_correction(self.task, train.y)
        return super().fit(train, validation)

    def predict_proba(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        weighted = super().predict_proba(x, *others) * self._prior
        return weighted / weighted.sum(axis=1, keepdims=True)

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | ({"prior": self._prior} if self.task.quantity == "intensity" else {})

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        super().load_state(state)
        if self.task.quantity == "intensity":
            self._prior = state["prior"]


def prior_correction(task: Task, labels: np.ndarray) -> np.ndarray:
    """The factor on each class's probability. A remedy that aims at equally likely classes keeps its own prior."""
    factors = np.ones(task.n_classes)
    intensity = task.quantity == "intensity" and task.inputs != "sagnac"
    if intensity and task.background_class is not None and task.imbalance not in BALANCING:
        background = task.classes.index(task.background_class)
        odds = np.sum(labels == background) / np.sum(labels != background)
        factors[background] = max(INTENSITY_BACKGROUND_ODDS / odds, 1)
    return factors
