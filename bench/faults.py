"""One reading of a dataset: its dead channels, missing samples, and the hashes that find copies of its samples."""

from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
import xxhash

from sagnac.bench.routes.interface import Inputs
from sagnac.data.batches import batch_digests, map_batches
from sagnac.data.health import extremes

MAX_MISSING = 0.01
"""A channel that lacks more than this share of its samples is dead."""
LANDMARKS = 8
"""Two windows that overlap by half miss each other's landmarks about once in 250 times."""
LANDMARK_VALUES = 64


class Survey(NamedTuple):
    digests: list[str]
    dead: np.ndarray
    gaps: np.ndarray
    marks: np.ndarray
    """(segment, 1 + LANDMARKS): see `sample_marks`."""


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
    digests, *arrays = zip(*map_batches(dataset, partial(_survey, inputs)), strict=True)
    return Survey([digest for batch in digests for digest in batch], *map(np.concatenate, arrays))


def _survey(inputs: Inputs, otdr: np.ndarray, sagnac: np.ndarray | None) -> Survey:
    dead, gaps = find_faults(otdr, sagnac, inputs)
    x = sagnac[:, None] if inputs == "sagnac" and sagnac is not None else otdr
    marks = [sample_marks(segment, ~faulty[: len(segment)]) for segment, faulty in zip(x, dead, strict=True)]
    return Survey(batch_digests(otdr, sagnac), dead, gaps, np.array(marks, object))


def sample_marks(x: np.ndarray, live: np.ndarray) -> list[str]:
    """A hash of a segment's values in whatever type, then hashes of landmarks: short stretches chosen by their own
    values, so that a window which overlaps this one chooses the same. Dead or featureless samples get empty ones.
    """
    if not live.any():
        return [""] * (1 + LANDMARKS)
    with np.errstate(over="ignore"):
        single = x.astype(np.float32, copy=False)
    is_exact = np.can_cast(x.dtype, np.float32) or np.array_equal(single, x, equal_nan=True)
    marks = [xxhash.xxh3_64_hexdigest((single if is_exact else x.astype(np.float64)).ravel().data)]
    length = max(4, -(-LANDMARK_VALUES // len(x)))
    bits = single[live.argmax()].view(np.uint32)
    mixed = (bits[:-1] * np.uint32(0x9E3779B1) >> 7 ^ bits[1:]) * np.uint32(0x85EBCA6B)
    rank = np.where(bits[:-1] == bits[1:], ~np.uint32(0), mixed)[: max(len(bits) - length, 0)]  # padding comes last
    for start in np.argpartition(rank, LANDMARKS)[:LANDMARKS] if len(rank) > LANDMARKS else ():
        stretch = single[:, start : start + length]
        # Levels that stand still, or toggle between a few values, come again by chance.
        if len(np.unique(np.diff(stretch))) > LANDMARK_VALUES // 4:
            marks.append(xxhash.xxh3_64_hexdigest(stretch.tobytes()))
    return marks + [""] * (1 + LANDMARKS - len(marks))
