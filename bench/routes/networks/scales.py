"""Channel-wise normalisation, fitted on training data."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sagnac.bench.rows import Rows

MAX_SEGMENTS = 1024


class Scales(NamedTuple):
    centre: Float[np.ndarray, "1 channel 1"]
    gain: Float[np.ndarray, "1 channel 1"]


def fit_scales(train: Rows) -> Scales:
    """Bring each channel's median segment to zero mean and unit deviation. A loud segment stays loud.

    Medians, because a few loud events or deep fades would set a mean square by themselves.
    """
    sample = train.take(np.linspace(0, len(train) - 1, min(len(train), MAX_SEGMENTS)).astype(int))
    means, deviations = np.concatenate([(x.mean(axis=2), x.std(axis=2)) for x in sample.batches(16)], axis=1)
    typical = np.median(deviations, axis=0)
    typical = np.where(typical > 0, typical, deviations.mean(axis=0))
    gain = 1 / np.where(typical > 0, typical, 1)
    return Scales(*(values.astype(np.float32)[None, :, None] for values in (np.median(means, axis=0), gain)))
