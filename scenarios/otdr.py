"""The φ-OTDR during one recording: the draws that set it up, and a window of what it then stores.

Nothing here knows of classes or sources.
"""

import math
from dataclasses import dataclass

import jax
import numpy as np
from numpy.typing import ArrayLike

from sagnac.physics import laser
from sagnac.physics.fibre import phase_per_elongation_rad_m
from sagnac.physics.interrogator import Ambient, Detector, Moment, Stretch, interrogate
from sagnac.physics.receivers import quadrature_noise
from sagnac.physics.trigonometry import TURN_RAD
from sagnac.scenarios.days import AMBIENT_WAVEFORMS, Day, relative_echo
from sagnac.scenarios.geometry import fft_length
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.seeds import complex_normal, from_db, generator, noise_key
from sagnac.scenarios.settings import Scenario

DEFAULT_FADE_M = 30.0
DRIFT_LINES = 8
DRIFT_PERIODS_S = (20.0, 200.0)
NOISE_MARGIN_S = 0.5
HEADROOM = 6.0
"""The coherent converters' full scale, over the rms field from the nearest fibre."""

_to_device = jax.jit(lambda arrays: arrays)  # several times quicker than jax.device_put on many small arrays


@dataclass(frozen=True)
class Otdr:
    plan: Plan
    line_cycles: np.ndarray
    stretch: Stretch
    ambient: Ambient
    detector: Detector

    def store(self, event_rad: jax.Array, window: int) -> tuple[np.ndarray, np.ndarray]:
        """The channels of the recording's `window`-th segment, and each cell's polarization efficiency."""
        layout = self.plan.geometry.layout
        first = window * layout.samples - 1
        ends_s = np.array([first, first + layout.samples]) / self.plan.rate_hz
        wander_rad = ends_s * self.plan.scenario.fibre.polarization_wander_rad_s % (2 * TURN_RAD)
        moment = Moment(first, TURN_RAD * (self.line_cycles * first % 1), wander_rad)
        stored, efficiency = interrogate(event_rad, self.stretch, self.ambient, self.detector, moment, layout)
        return np.asarray(stored, dtype=stored_dtype(self.plan.scenario)), np.asarray(efficiency)


def stored_dtype(scenario: Scenario) -> str:
    return "uint16" if scenario.receiver.kind == "direct" else "float32"


def noise_variance_rad2(scenario: Scenario) -> float:
    """The unfaded phase noise in the whole band. For a direct detector, its noise over its mean level, squared."""
    receiver = scenario.receiver
    if receiver.kind == "direct":
        return (receiver.noise_counts**2 + receiver.shot_counts * receiver.level_counts) / receiver.level_counts**2
    return receiver.phase_noise_rad_rthz**2 * scenario.instrument.sample_rate_hz / 2


def output_per_rad(plan: Plan) -> float:
    """What one radian, or one radian a sample, is in the stored quantity."""
    strain = 1 / (phase_per_elongation(plan.scenario) * plan.geometry.gauge_m)
    return {"strain": strain, "strain_rate": strain * plan.rate_hz}.get(plan.scenario.instrument.quantity, 1.0)


def set_up_otdr(plan: Plan, day: Day, recording: str, first_cell: int, fades_m: ArrayLike) -> Otdr:
    """The φ-OTDR on the stretch from `first_cell`. If the scenario holds fades, they lie around `fades_m`."""
    receiver = plan.scenario.receiver
    detector = Detector(
        key=noise_key(recording, "detector"),
        quadrature_noise=quadrature_noise(receiver.phase_noise_rad_rthz, plan.rate_hz),
        full_scale=HEADROOM * float(relative_echo(plan, np.zeros(()))),
        output_scale=output_per_rad(plan),
        **receiver.model_dump(include={"level_counts", "offset_counts", "noise_counts", "shot_counts", "crosstalk"}),
    )
    line_cycles, amplitudes, noise_level = _draw_lines(plan, day, recording)
    ambient = Ambient(
        patterns_rad=_patterns_rad(plan, day, first_cell),
        noise_gain=(noise_level * ground_noise_gain(plan)).astype(np.float32),
        noise_key=noise_key(recording, "ground"),
        line_cycles=line_cycles,
        line_amplitudes=amplitudes,
    )
    stretch = _draw_stretch(plan, day, recording, first_cell, fades_m)
    return Otdr(plan, line_cycles, *_to_device((stretch, ambient, detector)))


def phase_per_elongation(scenario: Scenario) -> float:
    return phase_per_elongation_rad_m(scenario.laser.wavelength_m, scenario.fibre.group_index)


def _on_stretch(plan: Plan, values: np.ndarray, first_cell: int) -> np.ndarray:
    # The outermost pulse may overhang the fibre's end. It takes cells from the other end, so that it stays whole.
    return values.take(first_cell + np.arange(plan.geometry.layout.cells), axis=0, mode="wrap")


def _draw_stretch(plan: Plan, day: Day, recording: str, first_cell: int, fades_m: ArrayLike) -> Stretch:
    scenario, fading, rng = plan.scenario, plan.scenario.fading, generator(recording, "polarization")
    cell_m, cells_m = plan.geometry.cell_m, plan.geometry.cells_m(first_cell)
    lead_in, oscillator, axis = complex_normal(rng, 2), complex_normal(rng, 2), rng.normal(size=3)
    half_m = max(fading.length_m or DEFAULT_FADE_M, cell_m) / 2
    near = np.abs(np.subtract.outer(cells_m, np.atleast_1d(fades_m))) <= half_m
    step_rad2 = laser.phase_noise_variance_rad2(scenario.laser.linewidth_hz, cell_m, scenario.fibre.group_index)
    return Stretch(
        first_cell=first_cell,
        reflectivity=_on_stretch(plan, day.reflectivity, first_cell) * relative_echo(plan, cells_m),
        forward=_on_stretch(plan, day.forward, first_cell),
        lead_in=lead_in / np.linalg.norm(lead_in),
        wander_axis=axis / np.linalg.norm(axis),
        oscillator=oscillator / np.linalg.norm(oscillator),
        severity=1.0 if fading.severity is None else fading.severity,
        held=near.any(axis=1) & (fading.depth_db is not None),
        depth_db=fading.depth_db or 0.0,
        laser_step_rad=math.sqrt(step_rad2),
        laser_key=noise_key(recording, "laser"),
    )


def _patterns_rad(plan: Plan, day: Day, first_cell: int) -> np.ndarray:
    """Accumulated phase for a nanostrain of each ambient waveform, and for a hertz of the laser's frequency."""
    cell_m = plan.geometry.cell_m
    strain_rad = (
        _on_stretch(plan, day.strain_patterns, first_cell) * 1e-9 * cell_m * phase_per_elongation(plan.scenario)
    )
    detuning_rad = laser.detuning_phase_rad(1.0, cell_m, plan.scenario.fibre.group_index)
    return np.column_stack([strain_rad, np.full(len(strain_rad), detuning_rad)]).cumsum(axis=0)


def _draw_lines(plan: Plan, day: Day, recording: str) -> tuple[np.ndarray, np.ndarray, float]:
    """Drifts and tones as sine waves, which run on from segment to segment; and the level of the ground noise."""
    ambient, rng = plan.scenario.ambient, generator(recording, "ambient")
    level = from_db(rng.normal(0, ambient.recording_spread_db))
    drift_hz = np.exp(-rng.uniform(math.log(DRIFT_PERIODS_S[0]), math.log(DRIFT_PERIODS_S[1]), DRIFT_LINES))
    rates = np.array([ambient.drift_nanostrain_s] * AMBIENT_WAVEFORMS + [plan.scenario.laser.drift_hz_s])
    drifts = complex_normal(rng, len(rates), DRIFT_LINES) * rates[:, None] / (TURN_RAD * drift_hz * DRIFT_LINES**0.5)
    tones = np.exp(1j * TURN_RAD * rng.uniform(size=(len(day.tones_hz), len(rates)))).T
    tones *= math.sqrt(2) * level * day.tones_nanostrain
    tones[-1] = 0
    cycles = np.concatenate([drift_hz, day.tones_hz]) / plan.rate_hz
    return cycles, np.hstack([drifts, tones]), level * day.noise_level


def noise_frequencies_hz(plan: Plan) -> np.ndarray:
    length = fft_length(plan.scenario.instrument.samples + NOISE_MARGIN_S * plan.rate_hz)
    return np.fft.rfftfreq(length, 1 / plan.rate_hz)


def ground_noise_gain(plan: Plan) -> np.ndarray:
    """Straight lines between the corners on log axes, level below the first and nothing above the last."""
    ambient, frequency_hz = plan.scenario.ambient, noise_frequencies_hz(plan)
    if not ambient.noise_hz:
        return np.zeros_like(frequency_hz)
    log_density = np.interp(
        np.log(np.maximum(frequency_hz, ambient.noise_hz[0])),
        np.log(ambient.noise_hz),
        np.log(np.maximum(ambient.noise_nanostrain_rthz, 1e-15)),
        right=-np.inf,
    )
    return np.exp(log_density) * math.sqrt(plan.rate_hz / 2)
