"""What calibration measures, alike on real and simulated windows."""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.stats import wasserstein_distance

BAND_BINS = ((2, 16), (16, 64), (64, 256), (256, 1024))
DRIFT_SAMPLES = 200
FLOOR_CYCLES = (0.2, 0.4)
"""Above most vibration, and below an interrogator's anti-alias filter, in cycles a sample."""


@dataclass(frozen=True)
class WindowStatistics:
    """Each array has a value for each window and channel."""

    level: np.ndarray
    drift: np.ndarray
    """From the start of the window to its end, signed."""
    difference: np.ndarray
    """The deviation of the first difference."""
    spectrum: np.ndarray
    """(window, channel, bin), scaled so that white noise gives its variance."""

    @property
    def floor(self) -> np.ndarray:
        low, high = (round(2 * self.spectrum.shape[-1] * cycles) for cycles in FLOOR_CYCLES)
        return self.spectrum[..., low:high].mean(axis=-1)


def summarise(values: np.ndarray) -> WindowStatistics:
    samples = values.shape[-1]
    level = values.mean(axis=-1, dtype=float)
    centred = (values - level[..., None]).astype(np.float32)
    ends = min(DRIFT_SAMPLES, samples // 4)
    drift = centred[..., -ends:].mean(axis=-1) - centred[..., :ends].mean(axis=-1)
    difference = np.diff(centred).std(axis=-1)
    ramp, window = np.linspace(-1, 1, samples, dtype=np.float32), np.hanning(samples).astype(np.float32)
    centred -= np.einsum("...t,t->...", centred, ramp / np.square(ramp).sum())[..., None] * ramp
    spectrum = np.abs(fft.rfft(centred * window)) ** 2 / np.square(window).sum()
    return WindowStatistics(level, drift, difference, spectrum)


def descriptors(summary: WindowStatistics, is_intensity: bool) -> dict[str, np.ndarray]:
    """The distributions by which real and simulated background are compared. A phase has no level."""
    found = {}
    if is_intensity:
        found["level"] = summary.level
        found["log(1 + step to neighbour)"] = np.log1p(np.abs(np.diff(summary.level)))
    found["log(1 + drift)"] = np.log1p(np.abs(summary.drift))
    found["log deviation of first difference"] = np.log(summary.difference)
    for low, high in BAND_BINS:
        if high <= summary.spectrum.shape[-1]:
            found[f"log power in bins {low}-{high}"] = np.log(summary.spectrum[..., low:high].mean(axis=-1))
    return {name: values.ravel() for name, values in found.items() if values.size > 1}


def distances(real: dict[str, np.ndarray], simulated: dict[str, np.ndarray]) -> dict[str, float]:
    """The Wasserstein distance of each descriptor, in standard deviations of the real one."""
    return {name: float(wasserstein_distance(real[name], simulated[name]) / real[name].std()) for name in real}
