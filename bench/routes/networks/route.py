"""A network as a route: scales, training, calibrated probabilities and saving."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import get_args

import numpy as np
from scipy.special import softmax

from sagnac.bench.routes.interface import Examples, Fit, Imbalance, MisfitError, Task, nested, part
from sagnac.bench.routes.networks.augmentation import Augmentation
from sagnac.bench.routes.networks.scales import Scales, fit_scales
from sagnac.bench.routes.networks.trainer import Hook, Learner, Trainer, unchanged
from sagnac.bench.routes.networks.validation import PerOpinion, as_opinions
from sagnac.bench.signals.rows import Rows
from sagnac.bench.signals.slips import mend_slips

FINE_TUNING_PACE = 0.5
"""The share of the step size that a network takes when it starts from trained weights."""


class NetworkRoute:
    """With `mending`, the φ-OTDR's phase slips are taken out of every batch first. Then `hook`, by default the task's
    augmentation, prepares it for training, or `validation_hook` for validation.

    A hook may add arguments for the network, such as a grouping. `predict_proba` then takes those too. A network that
    gives several opinions, (segment, opinion, label), has their names in `opinions`.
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
        hook: Hook | None = None,
        validation_hook: Hook = unchanged,
        opinions: tuple[str, ...] = ("network",),
    ) -> None:
        self.learner = learner
        self.task = task
        self.takes = (view,)
        self.opinions = opinions
        self.trust = np.eye(len(opinions))[0]
        self.temperature = 1.0
        self._scaling = scaling
        self._mending = mending and task.quantity == "phase" and task.inputs.has_otdr
        self._hook = hook or Augmentation(task, "none", offsets=view != "signals")
        self._validation_hook = validation_hook
        self._fine_tuning = False

    def weights(self) -> dict[str, np.ndarray]:
        """The network's part of the state."""
        return nested("network", self.learner.state())

    def start_from(self, weights: Mapping[str, np.ndarray]) -> None:
        """Have `fit` fine-tune these weights."""
        self._load_weights(weights)
        self._fine_tuning = True

    def fit(self, train: Examples, validation: Examples) -> Fit:
        self._trainer = Trainer(self.learner, self.task, self._hook, self._validation_hook)
        prior, pace = self._prior_trust(len(train)), FINE_TUNING_PACE if self._fine_tuning else 1.0
        fit = self._trainer.fit(self._prepared(train), self._mended(validation), prior, pace)
        self.trust, self.temperature = self._trainer.trust, fit.chosen["temperature"]
        if len(self.opinions) > 1:
            fit.chosen.update({f"trust in {name}": float(w) for name, w in zip(self.opinions, self.trust, strict=True)})
        return fit

    def refit(self, examples: Examples) -> None:
        """New scales and weights, with the epochs, pace, trust and temperature of `fit`."""
        self._trainer.refit(self._prepared(examples))

    def predict_proba(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        if not len(x):
            return np.empty((0, self.task.n_classes))
        logits = self.trust @ as_opinions(self.learner.logits((self.mend(x), *others)))
        return softmax(logits / self.temperature, axis=1)

    def state(self) -> dict[str, np.ndarray]:
        scales = self.learner.scales._asdict() if self.learner.scales else {}
        calibration = {"trust": self.trust, "temperature": np.array(self.temperature)}
        return {**calibration, "mending": np.array(self._mending), **scales, **self.weights()}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        self._load_weights(state)
        self.trust = state["trust"].reshape(len(self.opinions))
        self.temperature, self._mending = float(state["temperature"]), bool(state["mending"])
        self.learner.scales = Scales(state["centre"], state["gain"]) if self._scaling else None

    def _load_weights(self, state: Mapping[str, np.ndarray]) -> None:
        network = part("network", state)
        saved, own = (
            {name: f"of shape {x.shape}" for name, x in side.items()} for side in (network, self.learner.state())
        )
        for name in saved | own:
            if saved.get(name) != own.get(name):
                raise MisfitError(
                    f"{name} is {saved.get(name, 'missing')} in the model and {own.get(name, 'missing')} in the network"
                )
        self.learner.load_state(network)

    def mend(self, x: np.ndarray) -> np.ndarray:
        return mend_slips(x, self.task.inputs.has_both) if self._mending else x

    def _prior_trust(self, n_segments: int) -> PerOpinion:
        """The opinions' shares before validation data has its say."""
        return np.ones(len(self.opinions))

    def _prepared(self, train: Examples) -> Examples:
        """The examples to train on, with all that is fitted outside the network fitted to them."""
        train = self._mended(train)
        self.learner.scales = self._scaling(train.x) if self._scaling else None
        if isinstance(self._hook, Augmentation):
            self._hook.fit(train)
        return train

    def _mended(self, examples: Examples) -> Examples:
        rows = examples.x
        return replace(examples, x=Rows(rows.shape, rows.dtype, lambda segments: self.mend(rows[segments])))
