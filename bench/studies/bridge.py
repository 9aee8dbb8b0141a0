"""Bridging the gauge across a fade, in software and from the stored phases alone.

Adjoining gauges share an end, so their sum modulo 2 pi is one longer gauge that owes nothing to the point between.
"""

import math
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import xarray as xr
from jaxtyping import Bool, Float

from sagnac.data.batches import read_batch
from sagnac.data.schema import UNKNOWN, Header, describe, segment_table
from sagnac.data.store import Block, Signals, chunk_shape, write_dataset
from sagnac.scenarios.geometry import geometry_of
from sagnac.scenarios.settings import Scenario

Phases = Float[np.ndarray, "channel time"]

NO_BRIDGE = "it needs stored phase in radians, and gauges known to be as long as their spacing"
_SECOND_DIFFERENCE_GAIN = 6
"""On the variance of white noise."""


def can_bridge(scenario: Scenario) -> bool:
    layout = geometry_of(scenario, 1).layout
    return layout.quantity == "phase" and layout.gauge_cells == layout.channel_cells


def is_bridgeable(header: Header) -> bool:
    gauge_m, spacing_m = header.gauge_length_m, header.channel_spacing_m
    is_phase = header.quantity == "phase" and header.units in ("rad", UNKNOWN) and np.dtype(header.dtype).kind == "f"
    return is_phase and gauge_m is not None and spacing_m is not None and math.isclose(gauge_m, spacing_m, rel_tol=0.01)


def sound_points(phase_rad: Phases, noise_rad: float) -> Bool[np.ndarray, " channel+1"]:
    """Which ends of the gauges have another end against which their phase noise is below `noise_rad`.

    Second differences leave the noise and little of an event, and on the unit circle a slip does not count.
    """
    change = np.pad(np.diff(phase_rad, n=2).cumsum(axis=0), ((1, 0), (0, 0)))
    turned = np.concatenate([np.cos(change), np.sin(change)], axis=1)
    coherence = turned @ turned.T / change.shape[1]
    np.fill_diagonal(coherence, 0)
    return coherence.max(axis=1) > np.exp(-_SECOND_DIFFERENCE_GAIN * noise_rad**2 / 2)


def bridge(phase_rad: Phases, noise_rad: float) -> Phases:
    """Each run of gauges between two sound points as one gauge, whose phase they share equally.

    Gauges beyond the outermost sound points repeat their neighbour. With no two sound points, nothing changes.
    """
    points = np.flatnonzero(sound_points(phase_rad, noise_rad))
    if len(points) < 2:
        return phase_rad
    bridged = phase_rad.copy()
    for start, stop in pairwise(points):
        if stop - start > 1:
            bridged[start:stop] = np.unwrap(phase_rad[start:stop].sum(axis=0, dtype=np.float64)) / (stop - start)
    return bridged[np.clip(np.arange(len(bridged)), points[0], points[-1] - 1)]


def write_bridged(dataset: xr.Dataset, noise_rad: float, output: Path) -> xr.Dataset:
    """A dataset with its φ-OTDR channels bridged segment by segment."""
    header = describe(dataset)
    return write_dataset(
        output,
        header,
        segment_table(dataset),
        partial(_bridged_block, dataset, noise_rad),
        recipe={"noise_rad": noise_rad},
        description="Bridging",
        chunks=(chunk_shape(header)[0], header.n_channels, header.n_samples),
        threads=2,
    )


def _bridged_block(dataset: xr.Dataset, noise_rad: float, block: Block) -> Signals:
    otdr, sagnac = read_batch(dataset, block.segments)
    return Signals(np.stack([bridge(segment, noise_rad) for segment in otdr]), sagnac)
