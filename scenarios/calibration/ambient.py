"""Fitting noise, drift and the ambient spectrum: a first guess from the recordings, then corrections by simulation."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import find_peaks
from scipy.special import digamma

from sagnac.physics.fibre import phase_per_elongation_rad_m
from sagnac.scenarios.calibration.statistics import FLOOR_CYCLES, Summary
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.settings import MAX_LASER_DRIFT_HZ_S, MAX_THERMAL_DRIFT_NANOSTRAIN_S, Scenario

MAX_TONES = 16
LEAST_EXCESS = 0.01
"""A band that is within this share of the noise floor is taken to hold nothing."""
SPECKLE_SLOPE = 0.3
"""Roughly, the relative change of intensity for a radian across the pulse. The corrections remove its error."""
MOSTLY_THERMAL_DRIFT = {"laser.drift_hz_s": 5e4, "ambient.drift_nanostrain_s": 1.0}
SPREADS_DB = {"place_spread_db": 3.0, "day_spread_db": 1.0, "recording_spread_db": 1.0}
"""A few days cannot tell these apart, so they keep this proportion and are fitted as one."""
BIN_LOG_DEVIATION = math.pi / math.sqrt(6)
HANN_BINS = 1.94
"""Under a Hann window, this many neighbouring bins are worth one independent one."""


def first_guess(plan: Plan, real: Summary, days: np.ndarray) -> dict[str, Any]:
    """Tones come from the day with most windows, since those of different days would blur each other."""
    scenario, geometry = plan.scenario, plan.geometry
    bin_hz, floor = plan.rate_hz / scenario.instrument.samples, float(np.median(real.floor))
    per_nanostrain = 1e-9 * phase_per_elongation_rad_m(scenario.laser.wavelength_m, scenario.fibre.group_index)
    if scenario.receiver.kind == "direct":
        per_nanostrain *= geometry.pulse_m * SPECKLE_SLOPE * scenario.receiver.level_counts
        noise = {"receiver.noise_counts": math.sqrt(floor), "receiver.shot_counts": 0.0} | MOSTLY_THERMAL_DRIFT
    else:
        per_nanostrain *= 1e3 * geometry.gauge_m
        noise = {"receiver.phase_noise_rad_rthz": 1e-3 * math.sqrt(floor / plan.rate_hz)}
    names, counts = np.unique(days, return_counts=True)
    rows = _over_floor(real, scenario, days == names[counts.argmax()])
    log_power = np.log(rows).mean(axis=0) + np.euler_gamma
    smooth = median_filter(log_power, 11, mode="nearest")
    least = max(0.25, 6 * BIN_LOG_DEVIATION / math.sqrt(len(rows)))
    peaks = find_peaks(log_power - smooth, height=least, distance=3)[0]
    edges = _band_edges(real)
    peaks = peaks[(peaks > edges[0] + 1) & (peaks < edges[-1])]
    around = peaks[:, None] + np.arange(-2, 3)
    lines = np.maximum(np.exp(log_power) - np.exp(smooth), 0)[around]
    strongest = np.sort(np.argsort(-lines.sum(axis=1))[:MAX_TONES])
    excess = np.array([np.expm1(smooth[low:high]).mean() for low, high in pairwise(edges)])
    density = math.sqrt(2 * floor / plan.rate_hz) / per_nanostrain
    return (
        noise
        | {f"ambient.{key}": spread_db for key, spread_db in SPREADS_DB.items()}
        | {
            "ambient.tones_hz": bin_hz * ((around * lines).sum(axis=1) / lines.sum(axis=1))[strongest],
            "ambient.tones_nanostrain": density * np.sqrt(bin_hz * lines.sum(axis=1))[strongest],
            "ambient.noise_hz": bin_hz * _band_middles(real),
            "ambient.noise_nanostrain_rthz": density * np.sqrt(np.maximum(excess, LEAST_EXCESS)),
        }
    )


def corrections(scenario: Scenario, real: Summary, simulated: Summary) -> dict[str, Any]:
    """Settings that move each statistic of `simulated`, which `scenario` gave, towards that of `real`."""
    floor = _detector_corrections if scenario.receiver.kind == "direct" else _phase_corrections
    return floor(scenario, real, simulated) | _spectrum_corrections(scenario, real, simulated)


def _detector_corrections(scenario: Scenario, real: Summary, simulated: Summary) -> dict[str, Any]:
    receiver, light = scenario.receiver, max(real.level.mean() - scenario.receiver.offset_counts, 1e-3)
    real_line, our_line = (
        np.polyfit(one.level.ravel() - real.level.mean(), one.difference.ravel() ** 2 / 2, 1)
        for one in (real, simulated)
    )
    slope, rise = real_line - our_line
    variance = max(receiver.noise_counts**2 + receiver.shot_counts * light + rise, 1e-3)
    shot = np.clip(receiver.shot_counts + slope, 0, 0.99 * variance / light)
    # A laser's drift and the fibre's change an intensity alike, so they keep their proportion.
    drift = _ratio(*(np.exp(np.log1p(np.abs(one.drift)).mean()) for one in (real, simulated)))
    return {
        "receiver.noise_counts": math.sqrt(variance - shot * light),
        "receiver.shot_counts": shot,
    } | _scaled_drifts(scenario, drift, drift)


def _phase_corrections(scenario: Scenario, real: Summary, simulated: Summary) -> dict[str, Any]:
    def measure(summary: Summary) -> tuple[float, float, float]:
        shared = np.median(summary.drift, axis=1, keepdims=True)  # the laser moves every channel alike
        return np.median(summary.floor) ** 0.5, np.median(np.abs(shared)), np.median(np.abs(summary.drift - shared))

    noise, laser, thermal = map(_ratio, measure(real), measure(simulated))
    noise_rad_rthz = scenario.receiver.phase_noise_rad_rthz * noise
    return {"receiver.phase_noise_rad_rthz": noise_rad_rthz} | _scaled_drifts(scenario, laser, thermal)


def _scaled_drifts(scenario: Scenario, laser: float, thermal: float) -> dict[str, float]:
    return {
        "laser.drift_hz_s": min(scenario.laser.drift_hz_s * laser, MAX_LASER_DRIFT_HZ_S),
        "ambient.drift_nanostrain_s": min(
            scenario.ambient.drift_nanostrain_s * thermal, MAX_THERMAL_DRIFT_NANOSTRAIN_S
        ),
    }


def _spectrum_corrections(scenario: Scenario, real: Summary, simulated: Summary) -> dict[str, Any]:
    ambient, bin_hz = scenario.ambient, scenario.instrument.sample_rate_hz / scenario.instrument.samples
    wanted, found = (_band_logs(one, scenario) for one in (real, simulated))
    # Noise of power p over the floor has a mean logarithm of about log(1 + p).
    wanted_excess, found_excess = (np.maximum(np.expm1(logs.mean(axis=0)), LEAST_EXCESS) for logs in (wanted, found))
    factors = np.clip(wanted_excess / found_excess, 0.01, 100) ** 0.55
    edges_hz = bin_hz * _band_edges(real)

    def scaled(levels: tuple[float, ...], frequencies_hz: tuple[float, ...]) -> np.ndarray:
        return levels * factors[np.clip(np.searchsorted(edges_hz, frequencies_hz, "right") - 1, 0, len(factors) - 1)]

    loud = wanted.mean(axis=0) > 0.2
    unevenness = [
        (logs[:, loud].std(axis=0) / np.maximum(logs[:, loud].mean(axis=0), 0.1) ** 0.5) for logs in (wanted, found)
    ]
    change_db = 10 * float(np.log(unevenness[0] / unevenness[1]).mean()) if loud.any() else 0.0
    place_db = np.clip(ambient.place_spread_db + change_db, 0, 15)
    return {
        "ambient.tones_nanostrain": scaled(ambient.tones_nanostrain, ambient.tones_hz),
        "ambient.noise_nanostrain_rthz": scaled(ambient.noise_nanostrain_rthz, ambient.noise_hz),
    } | {f"ambient.{key}": place_db * share / SPREADS_DB["place_spread_db"] for key, share in SPREADS_DB.items()}


def _over_floor(summary: Summary, scenario: Scenario, windows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """(row, bin) spectra over their own floors. Of phases only the quieter half, as a fade's slips hide the ground."""
    floor = summary.floor[windows]
    kept = floor <= (np.inf if scenario.receiver.kind == "direct" else np.median(floor))
    return np.maximum(summary.spectrum[windows][kept] / floor[kept][:, None], 1e-12)


def _band_logs(summary: Summary, scenario: Scenario) -> np.ndarray:
    """(row, octave) logarithms of power over the floor, whose mean is 0 for white noise."""
    edges = _band_edges(summary)
    power = np.add.reduceat(_over_floor(summary, scenario)[:, : edges[-1]], edges[:-1], axis=1) / np.diff(edges)
    independent = 1 + (np.diff(edges) - 1) / HANN_BINS
    return np.log(power) + np.log(independent) - digamma(independent)


def _band_edges(summary: Summary) -> np.ndarray:
    """Octaves of bins, up to where the floor is measured."""
    return 2 ** np.arange(1, int(math.log2(2 * summary.spectrum.shape[-1] * FLOOR_CYCLES[0])) + 1)


def _band_middles(summary: Summary) -> np.ndarray:
    return math.sqrt(2) * _band_edges(summary)[:-1]


def _ratio(wanted: float, found: float) -> float:
    return float(np.clip(wanted / found, 0.03, 30)) if found > 0 else 1.0
