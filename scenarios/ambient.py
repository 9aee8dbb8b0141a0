"""The ground's ambient motion during one recording, along the whole fibre, and what each sensor gets of it.

Ground far apart does not move together. So the day's patterns have waveforms of their own around the channels, and
one more on the rest of the fibre, which only the loop hears.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from jax import Array

from sagnac.physics import multirate
from sagnac.physics.ambient import Ambient, ambient_motion
from sagnac.physics.loop import Taps, transit_difference_s
from sagnac.physics.trigonometry import TURN_RAD
from sagnac.scenarios.days import AMBIENT_WAVEFORMS, MOST_DEVIATIONS, Day, draw_day
from sagnac.scenarios.geometry import fft_length
from sagnac.scenarios.parameters import phase_per_elongation
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.seeds import draw_drift, from_db, generator, noise_key
from sagnac.scenarios.sensors import to_device
from sagnac.scenarios.settings import NEUTRAL_AMBIENT_DB
from sagnac.scenarios.sources import RAIN_HZ, VEHICLE_HZ, WIND_HZ
from sagnac.scenarios.takes import band_power
from sagnac.scenarios.timing import LONG_TAPS, digitiser_offset_s, loop_taps

NOISE_MARGIN_S = 0.5
HANDOVER_M = 60.0
"""Beyond the channels, their waveforms give way to the other over this length."""
FAR_BANDS_HZ = (WIND_HZ, RAIN_HZ, VEHICLE_HZ)
FAR_TOP_HZ = 3 * RAIN_HZ[1]


@dataclass(frozen=True)
class Surroundings:
    plan: Plan
    factor: int
    """By which the motion's rate is lower than the instrument's."""
    line_hz: np.ndarray
    patterns_rad: Array
    """(waveform, cell): the phase that a nanostrain of each has added up to each cell of the stretch."""
    ambient: Ambient

    def motion(self, window: int, events_rad: Array) -> tuple[Array, Array]:
        """The waveforms in nanostrain, in one segment and the sample before it; and the loop's phase with events'."""
        samples, rate_hz = self.plan.scenario.instrument.samples, self.plan.rate_hz
        first = window * samples - 1
        low, rest = divmod(first, self.factor)
        phases_rad = TURN_RAD * (self.line_hz * first / rate_hz % 1)
        return ambient_motion(
            self.ambient, low, rest / rate_hz, phases_rad, events_rad, rate_hz / self.factor, self.factor, samples + 1
        )


def draw_surroundings(plan: Plan, day: Day, recording: str, first_cell: int, near: range) -> Surroundings:
    """For the stretch from `first_cell`, among the cells `near` that all of the recording's channels cover."""
    scenario, rng = plan.scenario, generator(recording, "ambient")
    settings = scenario.ambient
    highest_tone = math.exp(MOST_DEVIATIONS * scenario.days.spread * settings.tone_spread)
    top_hz = max([FAR_TOP_HZ, *settings.noise_hz, *(highest_tone * hz for hz in settings.tones_hz)])
    factor = multirate.decimation(plan.rate_hz, top_hz)
    rate_hz = plan.rate_hz / factor
    length = fft_length(multirate.span(scenario.instrument.samples + 1, factor)[1] + NOISE_MARGIN_S * rate_hz)
    frequency_hz = np.fft.rfftfreq(length, 1 / rate_hz)

    level = from_db(rng.normal(0, settings.recording_spread_db))
    drift_hz, drifts = draw_drift(rng, AMBIENT_WAVEFORMS + 1)
    tones = np.exp(1j * TURN_RAD * rng.uniform(size=(len(day.tones_hz), len(drifts)))).T
    line_hz = np.concatenate([drift_hz, day.tones_hz])
    ambient = Ambient(
        noise_gain=level * _ground_density(plan, day, frequency_hz) * math.sqrt(rate_hz / 2),
        far_gain=np.sqrt(_far_sources_power(plan, recording, frequency_hz)),
        key=noise_key(recording, "ground"),
        line_hz=line_hz,
        line_amplitudes=np.hstack(
            [drifts * settings.drift_nanostrain_s * day.drift, tones * math.sqrt(2) * level * day.tones_nanostrain]
        ),
        loop=_heard(plan, day.name, near, digitiser_offset_s(plan, recording)),
    )
    on_stretch = plan.geometry.on_stretch(day.ground_patterns * _rad_nanostrain(plan, day.name), first_cell)
    return Surroundings(plan, factor, line_hz, *to_device(((on_stretch.cumsum(axis=0) - on_stretch / 2).T, ambient)))


@lru_cache(maxsize=4)
def _rad_nanostrain(plan: Plan, day: str) -> np.ndarray:
    """(cell, 1): the phase that a nanostrain of the ground adds in each cell of the fibre."""
    cell_m = plan.geometry.cell_m
    coupling = draw_day(plan, day).coupling(_fibre_cells_m(plan))
    return (coupling[:, None] * (1e-9 * cell_m * phase_per_elongation(plan.scenario))).astype(np.float32)


@lru_cache(maxsize=4)
def _fibre_taps(plan: Plan) -> Taps:
    return loop_taps(plan.scenario, _fibre_cells_m(plan), LONG_TAPS)


def _fibre_cells_m(plan: Plan) -> np.ndarray:
    return plan.geometry.cell_m * (np.arange(plan.geometry.fibre_cells) + 0.5)


def _heard(plan: Plan, day: str, near: range, offset_s: float) -> Taps:
    """How the loop hears a nanostrain of each waveform. They hand over in displacement, which makes no false strain."""
    ground, taps = draw_day(plan, day).ground_patterns, _fibre_taps(plan)
    handover = HANDOVER_M / plan.geometry.cell_m
    share = np.interp(
        np.arange(len(ground)), [near.start - handover, near.start - 1, near.stop, near.stop + handover], [0, 1, 1, 0]
    )
    local = np.diff(ground.cumsum(axis=0) * share[:, None], axis=0, prepend=0)
    own, rest = (
        np.einsum("tc,wc->tw", taps.weights, (part * _rad_nanostrain(plan, day)).T.copy())
        for part in (local, ground - local)
    )
    moments = taps.transit_s @ rest
    weights = np.column_stack([own, rest @ moments / (np.linalg.norm(moments) or 1)])
    gain = from_db(plan.scenario.interference.ambient_db - NEUTRAL_AMBIENT_DB)
    return Taps(gain * weights, taps.transit_s, taps.lag_s + offset_s)


def _ground_density(plan: Plan, day: Day, frequency_hz: np.ndarray) -> np.ndarray:
    """Straight lines between the corners on log axes, level below the first and nothing above the last."""
    corners_hz = plan.scenario.ambient.noise_hz
    if not corners_hz:
        return np.zeros_like(frequency_hz)
    log_levels = np.log(np.maximum(day.noise_nanostrain_rthz, 1e-15))
    log_hz = np.log(np.maximum(frequency_hz, corners_hz[0]))
    return np.exp(np.interp(log_hz, np.log(corners_hz), log_levels, right=-np.inf))


def _far_sources_power(plan: Plan, recording: str, frequency_hz: np.ndarray) -> np.ndarray:
    """The loop's spectrum of whatever wind, rain and traffic there are, each at a place of its own."""
    scenario, rng = plan.scenario, generator(recording, "interference")
    power = np.zeros_like(frequency_hz)
    for band_hz in FAR_BANDS_HZ:
        present = rng.uniform() < scenario.interference.probability
        level = from_db(rng.uniform(*scenario.interference.strength_db))
        position_m = rng.uniform(0, scenario.fibre.length_m)
        if present:
            transit_s = transit_difference_s(position_m, scenario.loop_length_m, scenario.fibre.group_index)
            shape, rms_rad = band_power(frequency_hz, *band_hz), scenario.events.gain * scenario.events.reference_rad
            power += shape / shape.mean() * (level * rms_rad * np.sin(np.pi * frequency_hz * transit_s)) ** 2
    return power
