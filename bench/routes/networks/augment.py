"""Random changes to a training batch that leave its labels true."""

import numpy as np

from sagnac.bench.routes.networks.trainer import Arguments


def shift_in_time(rng: np.random.Generator, x: np.ndarray) -> Arguments:
    """A circular shift: where a segment was cut from its recording says nothing about its class."""
    return (np.roll(x, rng.integers(x.shape[2]), axis=2),)
