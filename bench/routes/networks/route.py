"""A network as a route: scales, training, calibrated probabilities and saving."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import get_args

import numpy as np
from scipy.special import softmax

from sagnac.bench.routes.interface import Examples, Fit, Imbalance, Task
from sagnac.bench.routes.networks.scales import Scales, fit_scales
from sagnac.bench.routes.networks.slips import mend_slips
from sagnac.bench.routes.networks.trainer import Hook, Learner, train_network, unchanged
from sagnac.bench.rows import Rows


class NetworkRoute:
    """With `mending`, the φ-OTDR's phase slips are taken out of every batch first. Then `hook` prepares it for
    training, or `validation_hook` for validation.

    A hook may add arguments for the network, such as a grouping. `predict_proba` then takes those too.
    """

    remedies = get_args(Imbalance)

    def __init__(
        self,
        learner: Learner,
        task: Task,
        *,
        view: str = "signals",
        scaling: Callable[[Rows], Scales] | None = fit_scales,
        mending: bool = False,
        hook: Hook = unchanged,
        validation_hook: Hook = unchanged,
    ) -> None:
        self.learner = learner
        self.task = task
        self.takes = (view,)
        self.temperature = 1.0
        self._scaling = scaling
        self._mending = mending and task.quantity == "phase" and task.inputs != "sagnac"
        self._hooks = hook, validation_hook

    def fit(self, train: Examples, validation: Examples) -> Fit:
        train, validation = self._mended(train), self._mended(validation)
        self.learner.scales = self._scaling(train.x) if self._scaling else None
        fit = train_network(self.learner, train, validation, self.task, *self._hooks)
        self.temperature = fit.chosen["temperature"]
        return fit

    def predict_proba(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        if not len(x):
            return np.empty((0, self.task.n_classes))
        return softmax(self.learner.logits((self.mend(x), *others)).astype(np.float64) / self.temperature, axis=1)

    def state(self) -> dict[str, np.ndarray]:
        scales = self.learner.scales._asdict() if self.learner.scales else {}
        network = {f"network.{name}": array for name, array in self.learner.state().items()}
        return {"temperature": np.array(self.temperature), "mending": np.array(self._mending), **scales, **network}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        self.temperature, self._mending = float(state["temperature"]), bool(state["mending"])
        self.learner.scales = Scales(state["centre"], state["gain"]) if self._scaling else None
        self.learner.load_state({name.removeprefix("network."): array for name, array in state.items()})

    def mend(self, x: np.ndarray) -> np.ndarray:
        return mend_slips(x, self.task.inputs == "hybrid") if self._mending else x

    def _mended(self, examples: Examples) -> Examples:
        rows = examples.x
        return replace(examples, x=Rows(rows.shape, rows.dtype, lambda segments: self.mend(rows[segments])))
