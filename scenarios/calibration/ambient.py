"""Fitting noise, drift and the ambient spectrum: a first guess from the recordings, then corrections by simulation."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import find_peaks
from scipy.special import digamma

from sagnac.scenarios.calibration.statistics import BAND_BINS, FLOOR_CYCLES, WindowStatistics
from sagnac.scenarios.parameters import level_counts, parameters_of, phase_noise_rad_rthz, phase_per_elongation
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.settings import MAX_LASER_DRIFT_HZ_S, MAX_THERMAL_DRIFT_NANOSTRAIN_S, Scenario

MAX_TONES = 16
LEAST_EXCESS = 0.01
"""A band that is within this share of the noise floor is taken to hold nothing."""
SPECKLE_SLOPE = 0.3
"""Roughly, the relative change of intensity for a radian across the pulse. The corrections remove its error."""
MOSTLY_THERMAL_DRIFT = {"laser.drift_hz_s": 5e4, "ambient.drift_nanostrain_s": 1.0}
AUDIBLE_LOG = 0.2
AMPLITUDE_EXPONENT = 0.55
"""A little over a half, because the typical power of an uneven fibre rises more slowly than its mean."""
BIN_LOG_DEVIATION = math.pi / math.sqrt(6)
HANN_BINS = 1.94
"""Under a Hann window, this many neighbouring bins are worth one independent one."""


def first_guess(plan: Plan, real: WindowStatistics, days: np.ndarray) -> dict[str, Any]:
    """Tones come from the day with most windows, since those of different days would blur each other."""
    scenario, geometry = plan.scenario, plan.geometry
    bin_hz, floor = plan.rate_hz / scenario.instrument.samples, float(np.median(real.floor))
    per_nanostrain = 1e-9 * phase_per_elongation(scenario)
    if scenario.receiver.kind == "direct":
        per_nanostrain *= geometry.pulse_m * SPECKLE_SLOPE * level_counts(scenario, parameters_of(scenario))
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
        | _spreads(scenario.ambient.place_spread_db)
        | {
            "ambient.tones_hz": bin_hz * ((around * lines).sum(axis=1) / lines.sum(axis=1))[strongest],
            "ambient.tones_nanostrain": density * np.sqrt(bin_hz * lines.sum(axis=1))[strongest],
            "ambient.noise_hz": bin_hz * _band_middles(real),
            "ambient.noise_nanostrain_rthz": density * np.sqrt(np.maximum(excess, LEAST_EXCESS)),
        }
    )


def corrections(scenario: Scenario, real: WindowStatistics, simulated: WindowStatistics) -> dict[str, Any]:
    """Settings that move each statistic of `simulated`, which `scenario` gave, towards that of `real`."""
    floor = _detector_corrections if scenario.receiver.kind == "direct" else _phase_corrections
    return floor(scenario, real, simulated) | _spectrum_corrections(scenario, real, simulated)


def _detector_corrections(scenario: Scenario, real: WindowStatistics, simulated: WindowStatistics) -> dict[str, Any]:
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


def _phase_corrections(scenario: Scenario, real: WindowStatistics, simulated: WindowStatistics) -> dict[str, Any]:
    def measure(summary: WindowStatistics) -> tuple[float, float, float]:
        shared = np.median(summary.drift, axis=1, keepdims=True)  # the laser moves every channel alike
        return np.median(summary.floor) ** 0.5, np.median(np.abs(shared)), np.median(np.abs(summary.drift - shared))

    noise, laser, thermal = map(_ratio, measure(real), measure(simulated))
    noise_rad_rthz = phase_noise_rad_rthz(scenario, parameters_of(scenario)) * noise
    return {"receiver.phase_noise_rad_rthz": noise_rad_rthz} | _scaled_drifts(scenario, laser, thermal)


def _scaled_drifts(scenario: Scenario, laser: float, thermal: float) -> dict[str, float]:
    return {
        "laser.drift_hz_s": min(scenario.laser.drift_hz_s * laser, MAX_LASER_DRIFT_HZ_S),
        "ambient.drift_nanostrain_s": min(
            scenario.ambient.drift_nanostrain_s * thermal, MAX_THERMAL_DRIFT_NANOSTRAIN_S
        ),
    }


def _spectrum_corrections(scenario: Scenario, real: WindowStatistics, simulated: WindowStatistics) -> dict[str, Any]:
    """Octaves set the spectrum's shape and wide bands its level, as real octaves swell together more than ours."""
    ambient, bin_hz = scenario.ambient, scenario.instrument.sample_rate_hz / scenario.instrument.samples
    edges = _band_edges(real)
    wide = np.union1d(np.intersect1d(BAND_BINS, edges), edges[-1:])
    wanted, found = (_band_logs(one, scenario, edges) for one in (real, simulated))
    ratios, power = _excess(wanted) / _excess(found), _excess(found) * np.diff(edges)
    starts = np.searchsorted(edges, wide[:-1])
    implied = np.add.reduceat(ratios * power, starts) / np.add.reduceat(power, starts)
    wide_ratios = np.divide(*(_excess(_band_logs(one, scenario, wide)) for one in (real, simulated)))
    ratios *= np.repeat(wide_ratios / implied, np.diff(starts, append=len(ratios)))
    factors = np.clip(ratios, 0.01, 100) ** AMPLITUDE_EXPONENT

    def scaled(levels: tuple[float, ...], frequencies_hz: tuple[float, ...]) -> np.ndarray:
        return levels * factors[np.searchsorted(bin_hz * edges[1:-1], frequencies_hz, "right")]

    return _spreads(ambient.place_spread_db + _unevenness_change_db(wanted, found)) | {
        "ambient.tones_nanostrain": scaled(ambient.tones_nanostrain, ambient.tones_hz),
        "ambient.noise_nanostrain_rthz": scaled(ambient.noise_nanostrain_rthz, ambient.noise_hz),
    }


def _excess(band_logs: np.ndarray) -> np.ndarray:
    """The typical power over the floor in each band."""
    return np.maximum(np.expm1(band_logs.mean(axis=0)), LEAST_EXCESS)


def _unevenness_change_db(wanted: np.ndarray, found: np.ndarray) -> float:
    """From the deviation between rows in the audible bands, over the root of its mean to take out the level."""
    audible = wanted.mean(axis=0) > AUDIBLE_LOG
    ours, theirs = (
        logs[:, audible].std(axis=0) / np.sqrt(np.maximum(logs[:, audible].mean(axis=0), AUDIBLE_LOG / 2))
        for logs in (found, wanted)
    )
    return 10 * float(np.log(theirs / ours).mean()) if audible.any() and len(wanted) > 1 else 0.0


def _spreads(place_db: float) -> dict[str, Any]:
    """A few days cannot tell the three spreads apart, so they are fitted as one, in a fixed proportion."""
    place_db = float(np.clip(place_db, 0, 15))
    others = dict.fromkeys(("ambient.day_spread_db", "ambient.recording_spread_db"), place_db / 3)
    return {"ambient.place_spread_db": place_db} | others


def _over_floor(summary: WindowStatistics, scenario: Scenario, windows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """(row, bin) spectra over their own floors. Of phases only the quieter half, as a fade's slips hide the ground."""
    floor = summary.floor[windows]
    kept = floor <= (np.inf if scenario.receiver.kind == "direct" else np.median(floor))
    return np.maximum(summary.spectrum[windows][kept] / floor[kept][:, None], 1e-12)


def _band_logs(summary: WindowStatistics, scenario: Scenario, edges: np.ndarray) -> np.ndarray:
    """(row, band) logarithms of power over the floor, whose mean is 0 for white noise."""
    power = np.add.reduceat(_over_floor(summary, scenario)[:, : edges[-1]], edges[:-1], axis=1) / np.diff(edges)
    independent = 1 + (np.diff(edges) - 1) / HANN_BINS
    return np.log(power) + np.log(independent) - digamma(independent)


def _band_edges(summary: WindowStatistics) -> np.ndarray:
    """Octaves of bins, up to where the floor is measured."""
    return 2 ** np.arange(1, int(math.log2(2 * summary.spectrum.shape[-1] * FLOOR_CYCLES[0])) + 1)


def _band_middles(summary: WindowStatistics) -> np.ndarray:
    return math.sqrt(2) * _band_edges(summary)[:-1]


def _ratio(wanted: float, found: float) -> float:
    return float(np.clip(wanted / found, 0.03, 30)) if found > 0 else 1.0
