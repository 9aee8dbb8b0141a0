"""What a source function is given: a stretch of time, its random draws and the usual building blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy  # loads its parts on first use

from sagnac.scenarios.geometry import fft_length
from sagnac.scenarios.seeds import Habit, complex_normal, from_db

RING_DECAYS = 3.0
"""A burst's stated length is this many time constants."""


def band_power(frequency_hz: np.ndarray, low_hz: float, high_hz: float) -> np.ndarray:
    """The power gain of a band whose edges fall by 24 dB an octave."""
    rising = (frequency_hz / low_hz) ** 8
    return rising / (1 + rising) / (1 + (frequency_hz / high_hz) ** 8)


def _band_gain(length: int, rate_hz: float, low_hz: float, high_hz: float) -> np.ndarray:
    """On the first bins of a real FFT of `length`, so that Gaussian draws give noise of rms 1."""
    bins = min(length // 2, int(3 * high_hz * length / rate_hz) + 2)
    gain = np.sqrt(band_power(np.arange(bins + 1) * (rate_hz / length), low_hz, high_hz))
    return (gain / (2 * np.sqrt(np.square(gain).sum()))).astype(np.float32)


_burst_gain = lru_cache(maxsize=32)(_band_gain)


@lru_cache(maxsize=8)
def _decay(samples: int) -> np.ndarray:
    """The envelope of a blow: a quick rise, then a fall that reaches 5% halfway."""
    decays = np.linspace(0, 2 * RING_DECAYS, samples, dtype=np.float32)
    return np.exp(-decays) - np.exp(-20 * decays)


@dataclass(frozen=True)
class Take:
    """One recording of a source. A source is a function `(take, **parameters) -> waveform of take.samples values`.

    The waveform's scale does not matter, since the scenario sets the strength. Draw only from `rng` and `habit`.
    """

    rng: np.random.Generator
    samples: int
    rate_hz: float
    longest_pause_s: float
    """A longer pause could leave a labelled segment without any of its event."""
    habit: Habit
    """For what a performer keeps to through a day, such as a pace or a pitch."""

    @property
    def time_s(self) -> np.ndarray:
        return np.arange(self.samples) / self.rate_hz

    def noise(self, low_hz: float, high_hz: float, duration_s: float | None = None) -> np.ndarray:
        """Gaussian noise of rms 1 in a band, for the whole take or for `duration_s`."""
        if duration_s is None:
            samples, length = self.samples, fft_length(self.samples)
            gain = _band_gain(length, self.rate_hz, low_hz, high_hz)
        else:  # bursts of a few lengths share their FFT plans and their gains
            samples = self._count(duration_s)
            length = 1 << samples.bit_length()
            gain = _burst_gain(length, self.rate_hz, float(low_hz), float(high_hz))
        return scipy.fft.irfft(gain * complex_normal(self.rng, len(gain)), length, norm="forward")[:samples]

    def thud(self, low_hz: float, high_hz: float, duration_s: float) -> np.ndarray:
        """A blow that excites a whole band."""
        return self.noise(low_hz, high_hz, 2 * duration_s) * _decay(self._count(2 * duration_s))

    def ring(self, frequency_hz: float, duration_s: float) -> np.ndarray:
        """A blow that excites one mode."""
        envelope = _decay(self._count(2 * duration_s))
        return envelope * np.sin(2 * np.pi * frequency_hz / self.rate_hz * np.arange(len(envelope)))

    def beats(self, interval_s: tuple[float, float], blow: Callable[[], np.ndarray]) -> np.ndarray:
        """`blow()` over and over, unevenly and with unequal force, at a pace drawn from `interval_s`."""
        shortest_s, longest_s = interval_s
        pace_s = self.habit.uniform(shortest_s, longest_s)
        waveform = np.zeros(self.samples, np.float32)
        at_s = self.rng.uniform(0, min(pace_s, self.longest_pause_s))
        while (start := int(at_s * self.rate_hz)) < self.samples:
            burst = blow()[: self.samples - start]
            waveform[start : start + len(burst)] += from_db(self.rng.normal(0, 2)) * burst
            at_s += min(max(pace_s * self.rng.normal(1, 0.07), shortest_s), longest_s, self.longest_pause_s)
        return waveform

    def swell(self, period_s: float, spread_db: float) -> np.ndarray:
        """A positive envelope that takes a new level, `spread_db` around 1, every `period_s`."""
        step = self._count(period_s)
        levels = from_db(self.rng.normal(0, spread_db, self.samples // step + 3)).astype(np.float32)
        envelope = levels[:-1, None] + np.diff(levels)[:, None] * (np.arange(step, dtype=np.float32) / step)
        return envelope.ravel()[self.rng.integers(step) :][: self.samples]

    def _count(self, duration_s: float) -> int:
        return max(3, round(duration_s * self.rate_hz))
