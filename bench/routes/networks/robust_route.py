"""`robust-net` as a route: mended signals, one scale for each sensor, and its own augmentation."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from sagnac.bench.routes.interface import Examples, Fit, Task
from sagnac.bench.routes.networks.flax_learner import PIECE_SIZE, FlaxLearner
from sagnac.bench.routes.networks.mishaps import Mishaps
from sagnac.bench.routes.networks.robust import Parts, RobustNet
from sagnac.bench.routes.networks.route import NetworkRoute
from sagnac.bench.routes.networks.scales import fit_sensor_scales
from sagnac.bench.routes.networks.trainer import unchanged

log = logging.getLogger("sagnac")

ALL_PARTS = Parts()


class RobustRoute(NetworkRoute):
    def __init__(self, task: Task, parts: Parts = ALL_PARTS) -> None:
        hybrid = task.inputs == "hybrid"
        if task.quantity == "unknown":
            # Nothing then says that gains are arbitrary, or that the top of the band holds only noise.
            parts = replace(parts, noise_floor=False)
        self._mishaps = Mishaps(task)
        self._prior = np.ones(task.n_classes)  # other than 1 only in intensity models saved up to 0.2.0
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
        self._prior = np.ones(self.task.n_classes)
        return super().fit(train, validation)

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
