"""Channel-wise normalisation, fitted on training data."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from sagnac.bench.signals.rows import Rows

MAX_SEGMENTS = 1024


class Scales(NamedTuple):
    """An entry for each channel, or two for any number of channels: one for all but the last, and one for that."""

    centre: Float[np.ndarray, "1 entry 1"]
    gain: Float[np.ndarray, "1 entry 1"]

    def apply(self, x: Any) -> Any:
        entries = slice(None) if self.gain.shape[1] == x.shape[1] else np.array([0] * (x.shape[1] - 1) + [1])
        return (x - self.centre[:, entries]) * self.gain[:, entries]


def spread_sample(train: Rows) -> Rows:
    return train.take(np.linspace(0, len(train) - 1, min(len(train), MAX_SEGMENTS)).astype(int))


def fit_scales(train: Rows) -> Scales:
    """Bring each channel's median segment to zero mean and unit deviation. A loud segment stays loud.

    Medians, because a few loud events or deep fades would set a mean square by themselves.
    """
    sample = spread_sample(train)
    means, deviations = np.concatenate([(x.mean(axis=2), x.std(axis=2)) for x in sample.batches(16)], axis=1)
    typical = np.median(deviations, axis=0)
    typical = np.where(typical > 0, typical, deviations.mean(axis=0))
    gain = 1 / np.where(typical > 0, typical, 1)
    return Scales(*(values.astype(np.float32)[None, :, None] for values in (np.median(means, axis=0), gain)))


def fit_sensor_scales(train: Rows, hybrid: bool) -> Scales:
    """One gain for all φ-OTDR channels and one for the loop, and no centre, so that a dead channel stays at 0."""
    gains = fit_scales(train).gain.ravel()
    fibre = np.median(gains[:-1] if hybrid else gains)
    gain = np.array([fibre, gains[-1] if hybrid else fibre], np.float32)[None, :, None]
    return Scales(np.zeros_like(gain), gain)
