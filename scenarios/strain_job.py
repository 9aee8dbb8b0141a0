"""A given strain field as a dataset: brought onto the instrument's cells and pulses, and sensed."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
import pandas as pd
from scipy import interpolate, sparse

from sagnac.data.blocks import Block, Signals
from sagnac.errors import SagnacError
from sagnac.scenarios.instrument import Instrument
from sagnac.scenarios.parameters import phase_per_elongation, stored_dtype
from sagnac.scenarios.plan import Plan, make_plan
from sagnac.scenarios.seeds import digest
from sagnac.scenarios.settings import amended
from sagnac.scenarios.strain_file import MAX_VALUES, StrainField, named
from sagnac.scenarios.timing import true_lag

MAX_CELL_RAD = 3.0
"""Up to this change of phase in a cell, cells agree with point scatterers."""
SAME_GRID = 0.02
"""Places or times that differ by less than this share of a step are the same."""
MAX_POINTS_IN_CELL = 100
SPLINE_VALUES = 4_000_000

logger = logging.getLogger("sagnac")


@dataclass(frozen=True)
class StrainMaker:
    """Fills the blocks of a dataset with what `instrument` senses of each segment of `field`."""

    instrument: Instrument
    field: StrainField
    digests: tuple[str, ...]
    """Of each segment's strain, with its places and times."""
    to_cells: sparse.csr_array | None
    times: np.ndarray | None
    """Of the given values, in samples from the first. This and `to_cells` are None where nothing need change."""
    samples: int

    @cached_property
    def plan(self) -> Plan:
        """The instrument's, with the field's length and identity, and no events."""
        plan = self.instrument.setup.plan
        scenario = amended(plan.scenario, {"instrument.samples": self.samples, "events.gain": 0.0})
        made = make_plan(scenario, plan.seed, plan.geometry.layout.channels)
        return replace(made, identity=digest(made.identity, self.digests))

    def __call__(self, block: Block) -> Signals:
        sensed = [
            self.instrument.sense(self.on_cells(segment), jax.random.key(segment) if segment else None)
            for segment in range(block.segments.start, block.segments.stop)
        ]
        otdr, loop = zip(*sensed, strict=True)
        stored = np.array(otdr, stored_dtype(self.instrument.setup.plan.scenario))
        return Signals(stored, None if loop[0] is None else np.array(loop))

    def on_cells(self, segment: int) -> np.ndarray:
        values = self.field.values(segment)
        if self.to_cells is not None:
            values = self.to_cells @ values
        if self.times is None:
            return values
        # No filter comes first: pulses sample the fibre, so what lies above half their rate aliases in life too.
        order, pulses = np.argsort(self.times), np.arange(self.samples)
        times, degree = self.times[order], min(3, len(order) - 1)
        step = max(1, SPLINE_VALUES // max(len(order), len(pulses)))
        groups = np.split(values, range(step, len(values), step))
        splines = (interpolate.make_interp_spline(times, rows[:, order], degree, axis=1) for rows in groups)
        return np.concatenate([spline(pulses).astype(np.float32) for spline in splines])

    def table(self) -> pd.DataFrame:
        """Equal fields are one recording, so that no split parts them."""
        setup, channels_m = self.instrument.setup, self.instrument.channels_m
        recordings = [f"rec-{digest(setup.recording, strain)}" for strain in self.digests]
        table = pd.DataFrame({"label": "", "recording": recordings, "day": setup.day.name, "start_m": channels_m[0]})
        if setup.plan.scenario.loop.enabled:
            table["true_lag"] = true_lag(setup.plan, 0.0, channels_m.mean())
        return table


def plan_strain(instrument: Instrument, field: StrainField) -> StrainMaker:
    """All of the field is checked now, before anything is written."""
    (_, places, steps), positions_m, times_s = field.shape, field.positions_m, field.times_s
    with named(field.name):
        times, samples = (None, steps) if times_s is None else _in_samples(times_s, instrument.sample_rate_hz)
        cells = places if positions_m is None else len(instrument.cells_m)
        instrument.check_shape((cells, samples))
        if cells * samples > MAX_VALUES:
            raise SagnacError(
                f"it would fill {cells:,} cells for {samples:,} samples (the limit of their product is "
                f"{MAX_VALUES:,}); shorten it, or lower instrument.channels or instrument.sample_rate_hz"
            )
        to_cells = None if positions_m is None else _to_cells(positions_m, instrument)
        digests, swing = field.survey()
    plan = instrument.setup.plan
    if swing > (most := MAX_CELL_RAD / (plan.geometry.cell_m * phase_per_elongation(plan.scenario))):
        logger.warning(
            f"The strain swings by {swing:.2g}. Beyond {most:.2g} the model's speckle is not a real fibre's."
        )
    return StrainMaker(instrument, field, digests, to_cells, times, samples)


def _in_samples(times_s: np.ndarray, rate_hz: float) -> tuple[np.ndarray | None, int]:
    """The times counted in pulses, or None if they are the pulses' own, and how many pulses they span."""
    times = (times_s - times_s.min()) * rate_hz
    is_same = np.abs(times - np.arange(len(times))).max() < SAME_GRID
    return None if is_same else times, math.floor(times.max() + SAME_GRID) + 1


def _to_cells(positions_m: np.ndarray, instrument: Instrument) -> sparse.csr_array | None:
    """The (cell, position) weights of linear interpolation. A mesh finer than the cells is averaged over each."""
    cells_m, cell_m = instrument.cells_m, instrument.setup.plan.geometry.cell_m
    if len(positions_m) == len(cells_m) and np.abs(positions_m - cells_m).max() < SAME_GRID * cell_m:
        return None
    order = np.argsort(positions_m)
    mesh_m = positions_m[order]
    count = int(np.clip(np.ceil(cell_m / np.diff(mesh_m).min() - SAME_GRID), 1, MAX_POINTS_IN_CELL))
    points_m = np.add.outer(cells_m, cell_m * ((np.arange(count) + 0.5) / count - 0.5)).ravel()
    inside = np.flatnonzero(np.abs(points_m - np.clip(points_m, mesh_m[0], mesh_m[-1])) < SAME_GRID * cell_m / count)
    spans = f"covers {mesh_m[0]:g} to {mesh_m[-1]:g} m of the fibre, and the cells {cells_m[0]:g} to {cells_m[-1]:g} m"
    if not len(inside):
        raise SagnacError(
            f"it {spans}; move its positions, or centre the channels on it with "
            f"events.position_m={(mesh_m[0] + mesh_m[-1]) / 2:g} and events.channel_share=0"
        )
    logger.info(f"The field {spans}. Both sensors feel it only where they overlap.")
    index = np.interp(points_m[inside], mesh_m, np.arange(len(mesh_m)))
    below = np.minimum(index.astype(int), len(mesh_m) - 2)
    weights = (np.concatenate([below + 1 - index, index - below]) / count).astype(np.float32)
    places = np.tile(inside // count, 2), order[np.concatenate([below, below + 1])]
    return sparse.csr_array((weights, places), shape=(len(cells_m), len(mesh_m)))
