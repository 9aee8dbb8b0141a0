"""How strong a signal is against the real noise of one window."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

NARROWEST_BAND = 8
"""Cosine terms. Wider bands span half an octave."""
LOUD_CHANNEL = 0.9
"""The quantile of a window's channels that is its noise."""
DEEPEST_NOISE = 0.01
"""Of the median band's. A band that a filter has emptied does not decide an event's strength."""
STEADY_DB, FRAMES = 6.0, 16


@dataclass(frozen=True)
class Noise:
    starts: np.ndarray
    widths: np.ndarray
    """Of each band, in cosine terms."""
    power: np.ndarray
    """In each band, on the louder channels."""

    @classmethod
    def of(cls, rows: np.ndarray, band_share: float) -> "Noise":
        """From live channels that hold this share of the band."""
        ramp, terms = np.linspace(-1, 1, rows.shape[1]), max(round(band_share * rows.shape[1]), 2)
        starts = np.array([1, *(NARROWEST_BAND * np.sqrt(2) ** np.r_[0, 2 : 2 * terms.bit_length()])], int)
        starts = starts[(starts == 1) | (starts <= terms - NARROWEST_BAND)]
        widths = np.diff(starts, append=terms)
        straight = rows - rows[:, :1] - np.outer(rows @ ramp / (ramp @ ramp), ramp)  # a drift leaks into every band
        power = _in_bands(straight.astype(np.float32), starts, widths) + 1e-100
        power = np.maximum(power, DEEPEST_NOISE * np.median(power, axis=1, keepdims=True))
        return cls(starts, widths, np.quantile(power, LOUD_CHANNEL, axis=0))

    def snr_db(self, signal: np.ndarray) -> float:
        """The strongest channel's power over the noise at each frequency, averaged: on white noise, as of variances."""
        ratios = _in_bands(_strongest(signal), self.starts, self.widths) / self.power
        return _db(np.average(ratios, weights=self.widths))


def faintest_db(signal: np.ndarray) -> float:
    """The least `snr_db` at which this signal is no mere louder day: lower, the more its power gathers in blows.

    A steady threat under the noise would teach a route that a loud stretch of background is a threat.
    """
    row = _strongest(signal)
    powers = [np.square(frame, dtype=float).mean() for frame in np.array_split(row - row.mean(), FRAMES)]
    return STEADY_DB + _db(np.median(powers) / (np.mean(powers) or 1))


def _strongest(signal: np.ndarray) -> np.ndarray:
    return signal[signal.var(axis=1).argmax()]


def _db(ratio: float | np.floating) -> float:
    return 10 * math.log10(max(float(ratio), 1e-30))


def _in_bands(rows: np.ndarray, starts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    power = np.square(fft.dct(rows)[..., : starts[-1] + widths[-1]], dtype=float)
    return np.add.reduceat(power, starts, axis=-1) / widths
