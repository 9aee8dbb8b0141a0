"""An event's strain field in one window, and what the two sensors on a stretch of fibre get of it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from sagnac.physics import multirate
from sagnac.physics.waves import Felt, Load, Pickup, Points, feel, load_strain, strain_spectra
from sagnac.scenarios.events import GUARD_S, Event, fold, gauge_shares, margins, passed_shares
from sagnac.scenarios.geometry import fft_length
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.sensors import to_device
from sagnac.scenarios.timing import loop_taps

MAX_POINTS = 96
POINTS_A_WAVELENGTH = 8
LEAST_SPACING_M = 0.05
MOVING_PIECE_S = 1.0
"""A moving source is followed for this long at a time."""
PADDING_STEP_M = 8
SHORT_TAPS = 2
"""The loop's response is linear within one source's reach."""


@dataclass(frozen=True)
class Field:
    """One event, as the stretch from `first_cell` and the loop feel it."""

    plan: Plan
    event: Event
    first_cell: int
    offset_s: float
    """By which the φ-OTDR's digitiser is late."""
    _pickups: dict[int, Pickup] = field(default_factory=dict)

    def window(self, number: int) -> Felt:
        """One segment and the sample before it."""
        samples = self.plan.scenario.instrument.samples + 1
        first = number * (samples - 1) - 1
        count = max(1, round(samples / self.plan.rate_hz / MOVING_PIECE_S)) if self.event.path.speed_m_s else 1
        length = -(-samples // count)
        with jax.default_matmul_precision("highest"):
            pieces = [self._piece(first + length * piece, length) for piece in range(count)]
        if count == 1:
            return pieces[0]
        cells_rad, loop_rad, variances_rad2 = zip(*pieces, strict=True)
        joined = (jnp.concatenate(parts, axis=-1)[..., :samples] for parts in (cells_rad, loop_rad))
        return Felt(next(joined), next(joined), np.mean(variances_rad2, axis=0))

    def _piece(self, first: int, samples: int) -> Felt:
        event, factor = self.event, self.event.factor
        rate_hz = self.plan.rate_hz / factor
        lead, after = (-(-margin // factor) for margin in margins(self.plan.scenario, event.source))
        length = fft_length(lead + multirate.span(samples, factor)[1] + after)
        start, rest = divmod(first - event.first_sample, factor)
        indices = start - lead + np.arange(length)
        time_s, advance_s = (event.first_sample + factor * indices) / self.plan.rate_hz, rest / self.plan.rate_hz
        guard = _ramp(np.minimum(np.arange(length), np.arange(length)[::-1]) / (GUARD_S * rate_hz))
        middle_m = round(float(event.path.at(time_s[length // 2])[0]))
        edges_m = self._edges_m(length / rate_hz)
        points = self._points(indices, guard * self._presence(indices), time_s, middle_m, advance_s)
        outwards_m = edges_m[len(edges_m) // 2 :] if self._is_symmetric else edges_m
        pressed = None
        if event.load:
            along_m, across_m = event.path.at(time_s + advance_s)
            weight = event.load * guard * self._presence(indices + rest / factor)
            pressed = load_strain(Load(weight, along_m - middle_m, across_m), outwards_m, event.medium)
        spectra = strain_spectra(points, outwards_m, event.medium, rate_hz)
        return feel(spectra, pressed, self._pickup(middle_m, edges_m), rate_hz, factor, lead, samples)

    @property
    def _is_symmetric(self) -> bool:
        return len(self.event.points_m) == 1 and not self.event.path.speed_m_s

    def _edges_m(self, duration_s: float) -> np.ndarray:
        """Of the metres that it reaches in this time, from its middle. Few sizes mean few programs to compile."""
        further_m = self.event.points_m.max() + (self.event.source.speed_m_s[1] * duration_s / 2 + 1) * bool(
            self.event.path.speed_m_s
        )
        half_m = self.event.medium.reach_m + PADDING_STEP_M * math.ceil(further_m / PADDING_STEP_M)
        return np.arange(-half_m, half_m + 1, dtype=np.float32)

    def _presence(self, indices: np.ndarray) -> np.ndarray:
        """From 0 before and after the event to 1 during it."""
        inside = np.minimum(indices + 1, len(self.event.waveform) - indices)
        return _ramp(inside / max(self.event.ramp_s * self.plan.rate_hz / self.event.factor, 1))

    def _points(
        self, indices: np.ndarray, envelope: np.ndarray, time_s: np.ndarray, middle_m: int, advance_s: float
    ) -> Points:
        event, parts = self.event, len(self.event.points_m)
        # The parts of a wide source play the waveform from different places, which makes them independent.
        shifts = np.arange(parts)[:, None] * (len(event.waveform) // parts)
        forces = event.waveform.take(indices + shifts, mode="wrap") * (envelope / np.float32(math.sqrt(parts)))
        stops_s = time_s[:1]
        if event.path.speed_m_s:
            step_s = max(self._spacing_m / abs(event.path.speed_m_s), np.ptp(time_s) / (MAX_POINTS // parts - 3))
            stops_s = step_s * np.arange(math.floor(time_s[0] / step_s), math.ceil(time_s[-1] / step_s) + 1)
            shares = np.maximum(
                1 - np.abs(np.subtract.outer(stops_s, time_s), dtype=np.float32) / np.float32(step_s), 0
            )
            forces = (shares[:, None] * forces).reshape(-1, len(time_s))
        along_m, across_m = event.path.at(stops_s)
        rows = forces, np.add.outer(along_m - middle_m, event.points_m).ravel(), np.repeat(across_m, parts)
        padded = [np.zeros((1 if self._is_symmetric else MAX_POINTS, *row.shape[1:]), np.float32) for row in rows]
        for whole, row in zip(padded, rows, strict=True):
            whole[: len(row)] = row
        return Points(padded[0], padded[1], padded[2], len(forces), advance_s)

    @cached_property
    def _spacing_m(self) -> float:
        """Between the points that stand for a moving source: close against its waves and its distance."""
        nearest_m = math.hypot(self.event.path.distance_m, getattr(self.event.medium.material, "depth_m", 0))
        return max(min(self.event.wavelength_m / POINTS_A_WAVELENGTH, nearest_m / 3), LEAST_SPACING_M)

    def _pickup(self, middle_m: int, edges_m: np.ndarray) -> Pickup:
        if (known := self._pickups.get(middle_m)) is not None:
            return known
        geometry, places_m = self.plan.geometry, self.event.position_m + middle_m + edges_m.astype(float)
        taps = loop_taps(self.plan.scenario, places_m[:-1] + 0.5, SHORT_TAPS, self.offset_s)
        shares = (
            passed_shares(places_m, geometry.cells_m(self.first_cell)),
            gauge_shares(places_m, geometry.channels_m(self.first_cell), geometry.gauge_m, geometry.pulse_m),
            taps.weights,
        )
        added_rad = self.event.added_rad(places_m)
        cells, gauges, heard = (
            fold(share * added_rad) if self._is_symmetric else share * added_rad for share in shares
        )
        pickup = to_device(Pickup(cells, gauges, taps._replace(weights=heard)))
        if not self.event.path.speed_m_s:
            self._pickups[middle_m] = pickup
        return pickup


def _ramp(share: np.ndarray) -> np.ndarray:
    return np.sin(np.float32(np.pi / 2) * np.clip(share, 0, 1).astype(np.float32)) ** 2
