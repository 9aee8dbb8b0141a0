"""An event's strain field in one window, and what the two sensors on a stretch of fibre get of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from sagnac.physics import multirate
from sagnac.physics.waves import (
    Fence,
    Load,
    Pickup,
    Points,
    SensorPhases,
    load_strain,
    project,
    sensor_phases,
    strain_spectra,
    transfer,
)
from sagnac.scenarios.events import GUARD_S, NEGLIGIBLE_POWER, Event, fold, gauge_shares, margins, passed_shares
from sagnac.scenarios.geometry import fft_length
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.sensors import to_device
from sagnac.scenarios.timing import loop_taps

MAX_POINTS = 32
"""Computed at a time."""
MAX_STOPS = 400
POINTS_A_WAVELENGTH = 7
LEAST_SPACING_M = 0.05
FENCE_SPACING_M = 1.0
MOVING_PIECE_S = 1.0
"""A moving source is followed for this long at a time."""
STEP_M = 8
"""The metres that are computed follow a moving source in steps of this length."""
MODES = 24
SHORT_TAPS = 2
"""The loop's response is linear within one source's reach."""


class Grid(NamedTuple):
    """The times and places at which a piece of the field is computed."""

    rate_hz: float
    samples: int
    """Of the piece, at the instrument's rate."""
    lead: int
    """Low-rate samples before it, from which waves still arrive."""
    guard: np.ndarray
    """At each low-rate sample, a factor that fades the source in and out."""
    edges_m: np.ndarray
    """Of the metres that the source reaches, from its middle. Few sizes mean few programs to compile."""


@dataclass(frozen=True)
class Field:
    """One event, as the stretch from `first_cell` and the loop feel it."""

    plan: Plan
    event: Event
    first_cell: int
    offset_s: float
    """By which the φ-OTDR's digitiser is late."""
    _last_pickup: dict[int, Pickup] = field(default_factory=dict)

    def window(self, number: int) -> SensorPhases:
        """One segment and the sample before it."""
        samples = self.plan.scenario.instrument.samples + 1
        first, grid = number * (samples - 1) - 1, self._grid
        pieces = [self._piece(start) for start in range(first, first + samples, grid.samples)]
        if len(pieces) == 1:
            return pieces[0]
        cells_rad, loop_rad, variances_rad2 = zip(*pieces, strict=True)
        joined = (jnp.concatenate(parts, axis=-1)[..., :samples] for parts in (cells_rad, loop_rad))
        return SensorPhases(next(joined), next(joined), np.mean(variances_rad2, axis=0))

    @cached_property
    def _grid(self) -> Grid:
        event, samples = self.event, self.plan.scenario.instrument.samples + 1
        if event.path.speed_m_s:
            samples = -(-samples // max(1, round(samples / self.plan.rate_hz / MOVING_PIECE_S)))
        lead, after = (-(-margin // event.factor) for margin in margins(self.plan.scenario, event.source))
        length = fft_length(lead + multirate.span(samples, event.factor)[1] + after)
        rate_hz = self.plan.rate_hz / event.factor
        guard = _ramp(np.minimum(np.arange(length), np.arange(length)[::-1]) / (GUARD_S * rate_hz))
        further_m = event.points_m.max()
        if event.path.speed_m_s:
            further_m += event.source.speed_m_s[1] * length / rate_hz / 2 + STEP_M / 2
        half_m = event.medium.reach_m + STEP_M * math.ceil(further_m / STEP_M)
        return Grid(rate_hz, samples, lead, guard, np.arange(-half_m, half_m + 1, dtype=np.float32))

    def _piece(self, first: int) -> SensorPhases:
        event, grid, factor = self.event, self._grid, self.event.factor
        start, rest = divmod(first - event.first_sample, factor)
        indices, advance_s = start - grid.lead + np.arange(len(grid.guard)), rest / self.plan.rate_hz
        # The parts of a wide source play the waveform from different places, which makes them independent.
        parts, envelope = len(event.points_m), grid.guard * self._presence(indices)
        shifts = np.arange(parts)[:, None] * (len(event.waveform) // parts)
        forces = event.waveform.take(indices + shifts, mode="wrap") * (envelope / np.float32(math.sqrt(parts)))
        timing = grid.rate_hz, factor, grid.lead, grid.samples
        if parts == 1 and not event.path.speed_m_s and not event.load:
            spectra, pickup = self._at_rest
            return sensor_phases(spectra, Points(forces, None, None, None, advance_s), None, pickup, *timing)
        time_s = (event.first_sample + factor * indices) / self.plan.rate_hz
        middle_m, pressed = STEP_M * round(float(event.path.at(time_s[len(time_s) // 2])[0]) / STEP_M), None
        if event.load:
            along_m, across_m = event.path.at(time_s + advance_s)
            weight = event.load * grid.guard * self._presence(indices + rest / factor)
            pressed = load_strain(Load(weight, along_m - middle_m, across_m), grid.edges_m, event.medium)
        batches = self._points(forces, time_s, middle_m, advance_s)
        spectra = reduce(jnp.add, (strain_spectra(part, grid.edges_m, event.medium, grid.rate_hz) for part in batches))
        return sensor_phases(spectra, None, pressed, self._pickup_at(middle_m), *timing)

    @cached_property
    def _at_rest(self) -> tuple[Array, Pickup]:
        """For one point that stays where it is: the transfer to one side of it, and the pickup of both."""
        grid, (cells_rad, gauges_rad, taps) = self._grid, self._pickup(0)
        frequency_hz = np.fft.rfftfreq(len(grid.guard), 1 / grid.rate_hz)
        spectra = transfer(frequency_hz, grid.edges_m[grid.edges_m >= 0], self.event.path.distance_m, self.event.medium)
        weights: list[Any] = [fold(part) for part in (cells_rad, gauges_rad, taps.weights)]
        if self.event.factor == 1:
            # At the full rate the FFTs cost most, and a few patterns along the fibre often hold all of the strain.
            powers, patterns = np.linalg.eigh(self.event.covariance)
            if powers[:-MODES].sum() < NEGLIGIBLE_POWER * powers.sum():
                spectra, *weights = project(patterns[:, -MODES:], spectra, weights)
        return spectra, to_device(Pickup(weights[0], weights[1], taps._replace(weights=weights[2])))

    def _pickup_at(self, middle_m: int) -> Pickup:
        """`_pickup`, kept while the source stays there."""
        if (last := self._last_pickup.get(middle_m)) is None:
            self._last_pickup.clear()
            last = self._last_pickup[middle_m] = to_device(self._pickup(middle_m))
        return last

    def _presence(self, indices: np.ndarray) -> np.ndarray:
        """From 0 before and after the event to 1 during it."""
        ramp = max(self.event.ramp_s * self._grid.rate_hz, 1)
        if ramp <= indices[0] and indices[-1] <= len(self.event.waveform) - ramp:
            return np.ones(1, np.float32)
        inside = np.minimum(indices + 1, len(self.event.waveform) - indices)
        return _ramp(inside / ramp)

    def _points(self, forces: np.ndarray, time_s: np.ndarray, middle_m: int, advance_s: float) -> Iterator[Points]:
        """Each part's force, handed along the path from stop to stop."""
        event, parts = self.event, len(forces)
        stops_s = time_s[:1]
        if event.path.speed_m_s:
            step_s = max(self._spacing_m / abs(event.path.speed_m_s), np.ptp(time_s) / MAX_STOPS)
            stops_s = step_s * np.arange(math.floor(time_s[0] / step_s) - 1, math.ceil(time_s[-1] / step_s) + 2)
            shares = _cubic_shares(np.subtract.outer(stops_s / step_s, time_s / step_s).astype(np.float32))
            forces = (shares[:, None] * forces).reshape(-1, len(time_s))
        along_m, across_m = event.path.at(stops_s)
        rows = forces, np.add.outer(along_m - middle_m, event.points_m).ravel(), np.repeat(across_m, parts)
        for first in range(0, len(forces), MAX_POINTS):
            used = min(MAX_POINTS, len(forces) - first)
            padded = [np.zeros((MAX_POINTS, *row.shape[1:]), np.float32) for row in rows]
            for whole, row in zip(padded, rows, strict=True):
                whole[:used] = row[first : first + used]
            yield Points(padded[0], padded[1], padded[2], used, advance_s)

    @cached_property
    def _spacing_m(self) -> float:
        """Between the points that stand for a moving source: close against its waves and its distance."""
        path, material = self.event.path, self.event.medium.material
        if isinstance(material, Fence):
            return FENCE_SPACING_M
        nearest_m = math.hypot(0 if path.heading_rad else path.distance_m, material.depth_m)
        return max(min(self.event.wavelength_m / POINTS_A_WAVELENGTH, nearest_m / 3), LEAST_SPACING_M)

    def _pickup(self, middle_m: int) -> Pickup:
        geometry, places_m = self.plan.geometry, self.event.position_m + middle_m + self._grid.edges_m.astype(float)
        taps = loop_taps(self.plan.scenario, places_m[:-1] + 0.5, SHORT_TAPS, self.offset_s)
        shares = (
            passed_shares(places_m, geometry.cells_m(self.first_cell)),
            gauge_shares(places_m, geometry.channels_m(self.first_cell), geometry.gauge_m, geometry.pulse_m),
            taps.weights,
        )
        added_rad = self.event.added_rad(places_m)
        cells_rad, gauges_rad, heard_rad = (share * added_rad for share in shares)
        return Pickup(cells_rad, gauges_rad, taps._replace(weights=heard_rad))


def _cubic_shares(steps: np.ndarray) -> np.ndarray:
    """A point's share of a source this many steps away. Straight lines would lose 5% of a wave."""
    away = np.minimum(np.abs(steps), 2)
    return (1 - away) * (2 - away) * np.where(away < 1, (1 + away) / 2, (3 - away) / 6)


def _ramp(share: np.ndarray) -> np.ndarray:
    return np.sin(np.float32(np.pi / 2) * np.clip(share, 0, 1).astype(np.float32)) ** 2
