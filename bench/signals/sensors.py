"""Which sensors are in use, and which of their channels are dead or lack samples."""

from enum import StrEnum

import numpy as np

from sagnac.data.health import extremes

MAX_MISSING = 0.01
"""A channel that lacks more than this share of its samples is dead."""


class Inputs(StrEnum):
    OTDR = "otdr"
    SAGNAC = "sagnac"
    HYBRID = "hybrid"

    @property
    def has_otdr(self) -> bool:
        return self is not Inputs.SAGNAC

    @property
    def has_loop(self) -> bool:
        return self is not Inputs.OTDR

    @property
    def has_both(self) -> bool:
        """The Sagnac channel is then the last of every view."""
        return self is Inputs.HYBRID


def find_faults(otdr: np.ndarray, sagnac: np.ndarray | None, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """Two (segment, channel) masks: the dead channels, and those with missing samples."""
    sensors = [otdr] if inputs.has_otdr else []
    if sagnac is not None and inputs.has_loop:
        sensors.append(sagnac[:, None])
    dead, gaps = zip(*map(channel_faults, sensors), strict=True)
    return np.concatenate(dead, axis=1), np.concatenate(gaps, axis=1)


def channel_faults(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for one sensor's (segment, channel, time) samples."""
    low, high, missing = extremes(x)
    return (low >= high) | (missing > MAX_MISSING * x.shape[-1]), missing > 0
