"""What each octave of a channel does in time, and how much of it is a tone.

This is NumPy: it sorts, which XLA does slowly, and a scan of a short record would spend longer compiling than running.
"""

import numpy as np
from jaxtyping import Float
from scipy.fft import prev_fast_len, rfft

MIN_SAMPLES = 16
"""In the coarsest octave. A shorter signal is padded with zeros."""
ENVELOPE_FRAMES = 128
OUTLINE = 64
FLOOR = 1e-14
"""Relative to a channel's squared peak: about what float32 rounding leaves."""
AMPLITUDE_QUANTILES = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
MEDIAN = AMPLITUDE_QUANTILES.index(0.5)
POWER_QUANTILES = (0.1, 0.5, 0.9, 1.0)

Signals = Float[np.ndarray, "row time"]
Features = Float[np.ndarray, "row n"]


def count_octaves(n_samples: int) -> int:
    return max(n_samples // MIN_SAMPLES, 1).bit_length()


def outlined_octaves(count: int) -> range:
    """At most four, evenly spread. Each has two outlines: of its waveform and of its envelope."""
    return range(0, count, -(-count // 4))


class Octaves:
    """Signals over their own peaks, at their rate, half of it, a quarter and so on."""

    def __init__(self, x: Signals) -> None:
        peak = np.abs(x).max(axis=1, keepdims=True)
        self.peak = np.where(peak > 0, peak, 1)
        self.scales = [np.pad(x / self.peak, ((0, 0), (0, max(MIN_SAMPLES - x.shape[1], 0))))]
        for _ in range(count_octaves(x.shape[1]) - 1):
            self.scales.append(_halved(self.scales[-1]))
        self.bands = [np.diff(scale, 2) for scale in self.scales]
        """The top octave of each scale."""

    def describe(self, offset: Float[np.ndarray, "row 1"]) -> Features:
        """`offset` is the mean that conditioning removed. It is the signal where an instrument stores a level."""
        x, decades = self.scales[0], np.log10(self.peak)
        rms = np.sqrt(_frame_power(x, 1) + FLOOR)
        quantiles = _quantiles(x, AMPLITUDE_QUANTILES)
        levels = np.log10(np.hypot(offset / self.peak + quantiles, rms))
        parts = [levels + decades, levels[:, [MEDIAN]] - np.log10(rms), quantiles / rms, *_tones(x)]
        for band in self.bands:
            power = _frame_power(band, min(ENVELOPE_FRAMES // 4, band.shape[1] // 4))
            parts.append(_log(_quantiles(power, POWER_QUANTILES)) + 2 * decades)
            if band.shape[1] > ENVELOPE_FRAMES // 4:
                parts.append(_rhythm(np.sqrt(_frame_power(band, ENVELOPE_FRAMES))))
        return np.hstack(parts, dtype=np.float32)

    def outlines(self) -> Features:
        """Short unit vectors whose dot products between two channels estimate their correlations.

        A waveform is folded onto `OUTLINE` samples with random signs, which keeps dot products on average.
        """
        parts = []
        for band in (self.bands[octave] for octave in outlined_octaves(len(self.bands))):
            laps = -(-band.shape[1] // OUTLINE)
            signs = np.where(random_uniform(band.shape[1], 0) < 0.5, np.float32(-1), np.float32(1))
            envelope = np.sqrt(_frame_power(band, OUTLINE))
            folded = _lengthened(band * signs, laps * OUTLINE).reshape(len(band), laps, OUTLINE).sum(axis=1)
            parts += [folded, _lengthened(envelope - envelope.mean(axis=1, keepdims=True), OUTLINE)]
        stacked = np.stack(parts, axis=1)
        return (stacked / (np.linalg.norm(stacked, axis=2, keepdims=True) + FLOOR)).reshape(len(stacked), -1)


def random_uniform(count: int, seed: int) -> np.ndarray:
    """Stored models depend on these numbers, and NumPy promises to keep only the raw stream of a bit generator."""
    return (np.random.PCG64(seed).random_raw(count) >> 11) / 2**53


def _halved(x: Signals) -> Signals:
    return (x[:, :-1:2] + x[:, 1::2]) / 2


def _lengthened(x: Signals, length: int) -> Signals:
    longer = np.zeros((len(x), length), x.dtype)
    longer[:, : x.shape[1]] = x
    return longer


def _log(power: np.ndarray) -> np.ndarray:
    return np.log10(power + FLOOR)


def _frame_power(x: Signals, frames: int) -> Float[np.ndarray, "row frame"]:
    """The mean square in at most `frames` equal frames. Less than a frame is left over."""
    width = -(-x.shape[1] // frames)
    framed = x[:, : x.shape[1] // width * width].reshape(len(x), -1, width)
    return np.einsum("rft,rft->rf", framed, framed) / width


def _quantiles(x: Signals, shares: tuple[float, ...]) -> Features:
    below, beyond = np.divmod(np.multiply(shares, x.shape[1] - 1), 1)
    ordered, below = np.sort(x), below.astype(int)
    return ordered[:, below] * (1 - beyond) + ordered[:, below + (beyond > 0)] * beyond


def _octave_starts(bins: int, first: int) -> np.ndarray:
    """Bin 1, then every power of two from `first` that leaves at least a quarter of the bins above it."""
    return np.array([1, *(1 << power for power in range(bins.bit_length()) if first <= 1 << power < 0.75 * bins)])


def _power_spectrum(x: Signals) -> Features:
    spectrum = rfft(x, norm="forward")
    return spectrum.real**2 + spectrum.imag**2


def _rhythm(envelope: Signals) -> Features:
    """How deeply the envelope is modulated at 1, 2 to 3, 4 to 7... cycles a segment."""
    power = _power_spectrum(envelope / (envelope.mean(axis=1, keepdims=True) + FLOOR))
    return _log(np.add.reduceat(power, _octave_starts(power.shape[1], 2), axis=1))


def _tones(x: Signals) -> tuple[Features, Features]:
    """For each octave of the spectrum, its highest bin and its geometric mean, over its mean."""
    length = prev_fast_len(x.shape[1], real=True)
    power = _power_spectrum(x[:, :length] * np.hanning(length).astype(np.float32))
    starts = _octave_starts(power.shape[1], 8)
    widths = np.diff(starts, append=power.shape[1])
    mean = _log(np.add.reduceat(power, starts, axis=1) / widths)
    highest, logs = np.maximum.reduceat(power, starts, axis=1), np.add.reduceat(_log(power), starts, axis=1)
    return _log(highest) - mean, logs / widths - mean
