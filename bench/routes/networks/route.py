"""A network as a route: scales, training, calibrated probabilities and saving."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import get_args

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from sagnac.bench.routes.interface import Examples, Fit, Imbalance, MisfitError, Task
from sagnac.bench.routes.networks.scales import Scales, fit_scales
from sagnac.bench.routes.networks.trainer import Hook, Learner, Trainer, unchanged
from sagnac.bench.signals.rows import Rows

TURN_RAD = np.float32(2 * np.pi)
JUMP_RAD = 4.0
"""Over two samples. A slip moves a conditioned phase by more than this, and an ordinary event does not."""
WILDEST_RAD = 4.0
"""An rms step that unwrapping cannot produce, even from pure noise. Such a channel is not in radians."""
BLOCK = 32


def mend_slips(x: Float[np.ndarray, "segment channel time"], hybrid: bool) -> Float[np.ndarray, "segment channel time"]:
    """`x` with the slips taken out of its φ-OTDR channels. A channel without any keeps its values."""
    if x.shape[2] < BLOCK:
        return x
    gauges = x[:, : x.shape[1] - hybrid]
    wide = np.nonzero(np.ptp(gauges, axis=2) > JUMP_RAD)
    rows = x[wide]
    jumping = np.abs(rows[:, 2:] - rows[:, :-2]).max(axis=1) > JUMP_RAD
    if not jumping.any():
        return x
    suspects, rows = (wide[0][jumping], wide[1][jumping]), rows[jumping]
    mended = _unwrap_slowly(rows)
    better = (mended.var(axis=1) < rows.var(axis=1)) & (np.diff(rows).std(axis=1) < WILDEST_RAD)
    x = x.copy()
    x[suspects] = np.where(better[:, None], mended, rows)
    return x


def _unwrap_slowly(rows: Float[np.ndarray, "row time"]) -> Float[np.ndarray, "row time"]:
    """Put each sample within half a turn of its block's mean phasor, which has far less noise and so rarely slips."""
    starts = np.arange(0, rows.shape[1] - BLOCK + 1, BLOCK)
    cosine, sine = (np.add.reduceat(part(rows), starts, axis=1) for part in (np.cos, np.sin))
    guide = np.unwrap(np.arctan2(sine, cosine)).repeat(np.diff(starts, append=rows.shape[1]), axis=1)
    mended = rows - TURN_RAD * np.rint((rows - guide) / TURN_RAD)
    # Conditioning removed a line that was fitted to the slips too.
    ramp = np.linspace(-1, 1, rows.shape[1], dtype=np.float32)
    slope = (mended * ramp).sum(axis=1, keepdims=True) / (ramp**2).sum()
    return mended - mended.mean(axis=1, keepdims=True) - slope * ramp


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
        self._mending = mending and task.quantity == "phase" and task.inputs.has_otdr
        self._hooks = hook, validation_hook

    def fit(self, train: Examples, validation: Examples) -> Fit:
        self._trainer = Trainer(self.learner, self.task, *self._hooks)
        fit = self._trainer.fit(self._prepared(train), self._mended(validation))
        self.temperature = fit.chosen["temperature"]
        return fit

    def refit(self, examples: Examples) -> None:
        """New scales and weights, with the epochs, pace and temperature of `fit`."""
        self._trainer.refit(self._prepared(examples))

    def predict_proba(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        if not len(x):
            return np.empty((0, self.task.n_classes))
        return softmax(self.learner.logits((self.mend(x), *others)).astype(np.float64) / self.temperature, axis=1)

    def state(self) -> dict[str, np.ndarray]:
        scales = self.learner.scales._asdict() if self.learner.scales else {}
        network = {f"network.{name}": array for name, array in self.learner.state().items()}
        return {"temperature": np.array(self.temperature), "mending": np.array(self._mending), **scales, **network}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        network = {name.removeprefix("network."): array for name, array in state.items() if name.startswith("network.")}
        saved, own = (
            {name: f"of shape {x.shape}" for name, x in side.items()} for side in (network, self.learner.state())
        )
        for name in saved | own:
            if saved.get(name) != own.get(name):
                raise MisfitError(
                    f"{name} is {saved.get(name, 'missing')} in the model and {own.get(name, 'missing')} in the network"
                )
        self.learner.load_state(network)
        self.temperature, self._mending = float(state["temperature"]), bool(state["mending"])
        self.learner.scales = Scales(state["centre"], state["gain"]) if self._scaling else None

    def mend(self, x: np.ndarray) -> np.ndarray:
        return mend_slips(x, self.task.inputs.has_both) if self._mending else x

    def _prepared(self, train: Examples) -> Examples:
        """The examples to train on, with all that is fitted outside the network fitted to them."""
        train = self._mended(train)
        self.learner.scales = self._scaling(train.x) if self._scaling else None
        return train

    def _mended(self, examples: Examples) -> Examples:
        rows = examples.x
        return replace(examples, x=Rows(rows.shape, rows.dtype, lambda segments: self.mend(rows[segments])))
