"""The Sagnac loop during one recording: what it hears besides the event, and its lag against the φ-OTDR."""

from dataclasses import dataclass

import numpy as np
from jax.typing import ArrayLike

from sagnac.physics import loop
from sagnac.scenarios.days import Day
from sagnac.scenarios.otdr import ground_noise_gain, noise_frequencies_hz, phase_per_elongation
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.seeds import from_db, generator, noise_key
from sagnac.scenarios.settings import Scenario
from sagnac.scenarios.sources import RAIN_HZ, VEHICLE_HZ, WIND_HZ
from sagnac.scenarios.takes import band_power

TONE_BINS = 4
"""The loop hears a tone as noise this many bins to each side, which is wide enough for windows to join."""


@dataclass(frozen=True)
class Sagnac:
    samples: int
    interference_gain: np.ndarray
    ports: loop.Ports
    keys: tuple[np.ndarray, np.ndarray]

    def store(self, event_rad: ArrayLike, window: int) -> np.ndarray:
        first = window * self.samples
        return np.asarray(loop.listen(event_rad, self.interference_gain, self.ports, self.keys, first, self.samples))


def set_up_sagnac(plan: Plan, day: Day, recording: str) -> Sagnac:
    """The loop, which also hears the rest of the fibre."""
    power_gain = _far_sources_power(plan, recording) + _ambient_power(plan, day)
    gain = from_db(plan.scenario.loop.coupling_db) * np.sqrt(power_gain).astype(np.float32)
    keys = noise_key(recording, "far"), noise_key(recording, "ports")
    return Sagnac(plan.scenario.instrument.samples, gain, day.ports, keys)


def _far_sources_power(plan: Plan, recording: str) -> np.ndarray:
    """The loop's spectrum of whatever wind, rain and traffic there are, each at a place of its own."""
    scenario, rng, frequency_hz = plan.scenario, generator(recording, "interference"), noise_frequencies_hz(plan)
    power = np.zeros_like(frequency_hz)
    for band_hz in (WIND_HZ, RAIN_HZ, VEHICLE_HZ):
        present, level = (
            rng.uniform() < scenario.interference.probability,
            rng.uniform(*scenario.interference.strength_db),
        )
        transit_s = transit_difference_s(scenario, rng.uniform(0, scenario.fibre.length_m))
        if present:
            shape, rms_rad = (
                band_power(frequency_hz, *band_hz),
                scenario.events.gain * scenario.events.reference_rad * from_db(level),
            )
            power += shape / shape.mean() * (rms_rad * np.sin(np.pi * frequency_hz * transit_s)) ** 2
    return power


def _ambient_power(plan: Plan, day: Day) -> np.ndarray:
    """The loop's spectrum of the day's ground noise and tones, summed along the fibre with each place's gain."""
    scenario, frequency_hz = plan.scenario, noise_frequencies_hz(plan)
    power = (day.noise_level * ground_noise_gain(plan)) ** 2
    for tone_hz, nanostrain in zip(day.tones_hz, day.tones_nanostrain, strict=True):
        bins = (frequency_hz - tone_hz) / frequency_hz[1]
        near = np.abs(bins) < TONE_BINS
        power[near] += nanostrain**2 * len(power) / TONE_BINS * np.cos(np.pi / 2 * bins[near] / TONE_BINS) ** 2
    share = from_db(scenario.interference.ambient_db) * 1e-9 * phase_per_elongation(scenario)
    return power * (share * np.pi * frequency_hz * day.loop_moment_m_s) ** 2


def transit_difference_s(scenario: Scenario, position_m: float) -> float:
    return loop.transit_difference_s(position_m, scenario.loop_length_m, scenario.fibre.group_index)


def true_lag(scenario: Scenario, recording: str, position_m: float) -> float:
    """Samples by which the φ-OTDR stream is late: the digitisers' offset, less the light's head start."""
    offset = scenario.loop.max_offset_samples * generator(recording, "offset").uniform(-1, 1)
    optical_s = loop.optical_lag_s(position_m, scenario.loop_length_m, scenario.fibre.group_index)
    return offset + optical_s * scenario.instrument.sample_rate_hz
