"""Dead channels and missing samples, numbered as the channels of a view are."""

from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from sagnac.bench.routes.interface import Inputs
from sagnac.data.batches import batch_digests, map_batches
from sagnac.data.health import extremes

MAX_MISSING = 0.01
"""A channel that lacks more than this share of its samples is dead."""


class Survey(NamedTuple):
    digests: list[str]
    dead: np.ndarray
    gaps: np.ndarray


def find_faults(otdr: np.ndarray, sagnac: np.ndarray | None, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """Two (segment, channel) masks: the dead channels, and those with missing samples."""
    sensors = [] if inputs == "sagnac" else [otdr]
    if sagnac is not None and inputs != "otdr":
        sensors.append(sagnac[:, None])
    dead, gaps = zip(*map(channel_faults, sensors), strict=True)
    return np.concatenate(dead, axis=1), np.concatenate(gaps, axis=1)


def channel_faults(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for one sensor's (segment, channel, time) samples."""
    low, high, missing = extremes(x)
    return (low >= high) | (missing > MAX_MISSING * x.shape[-1]), missing > 0


def survey(dataset: xr.Dataset, inputs: Inputs) -> Survey:
    """Each segment's digest and faults, from one reading of the dataset."""
    digests, dead, gaps = zip(*map_batches(dataset, partial(_survey, inputs)), strict=True)
    return Survey([digest for batch in digests for digest in batch], np.concatenate(dead), np.concatenate(gaps))


def _survey(inputs: Inputs, otdr: np.ndarray, sagnac: np.ndarray | None) -> Survey:
    return Survey(batch_digests(otdr, sagnac), *find_faults(otdr, sagnac, inputs))
