"""`robust-net` as a route: mended signals, one scale for each sensor, and its own augmentation."""

from functools import partial

import numpy as np

from sagnac.bench.routes.interface import Examples, Fit, Task
from sagnac.bench.routes.networks.flax_learner import PIECE_SIZE, FlaxLearner
from sagnac.bench.routes.networks.mishaps import Mishaps
from sagnac.bench.routes.networks.robust import Parts, RobustNet
from sagnac.bench.routes.networks.route import NetworkRoute
from sagnac.bench.routes.networks.scales import fit_sensor_scales
from sagnac.bench.routes.networks.slips import mend_slips
from sagnac.bench.routes.networks.trainer import unchanged

ALL_PARTS = Parts()


class RobustRoute(NetworkRoute):
    def __init__(self, task: Task, parts: Parts = ALL_PARTS) -> None:
        hybrid = task.inputs == "hybrid"
        slips = parts.mending and task.quantity == "phase" and task.inputs != "sagnac"
        self._mishaps = Mishaps(task)
        module = RobustNet(task.n_samples, task.n_classes, hybrid, parts, np.random.default_rng(task.seed))
        super().__init__(
            FlaxLearner(module, PIECE_SIZE),
            task,
            scaling=partial(fit_sensor_scales, hybrid=hybrid),
            repair=partial(mend_slips, hybrid=hybrid) if slips else np.asarray,
            hook=self._mishaps if parts.augmentation else unchanged,
        )

    def fit(self, train: Examples, validation: Examples) -> Fit:
        self._mishaps.collect_backgrounds(self._repaired(train))
        return super().fit(train, validation)
