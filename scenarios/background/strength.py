"""How strong a signal is against the real noise of one window."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

NARROWEST_BAND = 8
"""Cosine terms. Wider bands span half an octave."""
LOUD_CHANNEL, ITS_DEVIATIONS = 0.9, 1.28
"""The quantile of a window's channels that is its noise, and where that lies in a normal distribution."""
DEEPEST_NOISE = 0.01
"""Of the median band's. A band that a filter has emptied does not decide an event's strength."""
STANDING_OUT = 3.0
"""Deviations of a band's level. A fainter threat would teach a route that the site's own ups and downs are threats."""


@dataclass(frozen=True)
class Noise:
    starts: np.ndarray
    widths: np.ndarray
    """Of each band, in cosine terms."""
    power: np.ndarray
    """In each band, on the louder channels."""
    deviation: np.ndarray
    """Of each band's log power between channels: little for a detector's hiss, and much for ambient motion."""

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
        # A fade lifts all of a channel's bands, and hides no change of their balance.
        balance = np.log(power) - np.average(np.log(power), axis=1, weights=widths, keepdims=True)
        spread = np.ptp(np.quantile(balance, [1 - LOUD_CHANNEL, LOUD_CHANNEL], axis=0), axis=0) / (2 * ITS_DEVIATIONS)
        return cls(starts, widths, np.quantile(power, LOUD_CHANNEL, axis=0), np.maximum(spread, np.sqrt(2 / widths)))

    def snr_db(self, signal: np.ndarray) -> float:
        """The strongest channel's power over the noise at each frequency, averaged: on white noise, as of variances."""
        return 10 * math.log10(max(np.average(self._ratios(signal), weights=self.widths), 1e-30))

    def margin_db(self, signal: np.ndarray) -> float:
        """How much weaker the signal could be and still stand out in some band."""
        return 10 * math.log10(max((self._ratios(signal) / np.expm1(STANDING_OUT * self.deviation)).max(), 1e-30))

    def _ratios(self, signal: np.ndarray) -> np.ndarray:
        return _in_bands(signal[signal.var(axis=1).argmax()], self.starts, self.widths) / self.power


def _in_bands(rows: np.ndarray, starts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    power = np.square(fft.dct(rows)[..., : starts[-1] + widths[-1]], dtype=float)
    return np.add.reduceat(power, starts, axis=-1) / widths
