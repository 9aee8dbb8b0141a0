"""What a source function is given: a stretch of time, its random draws and the usual building blocks."""

from collections.abc import Callable
from dataclasses import dataclass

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
        samples = self.samples if duration_s is None else self._count(duration_s)
        length = fft_length(samples) if duration_s is None else 1 << samples.bit_length()  # few lengths, few FFT plans
        bins = min(length // 2, int(3 * high_hz * length / self.rate_hz) + 2)
        gain = np.sqrt(band_power(np.arange(bins + 1) * (self.rate_hz / length), low_hz, high_hz))
        gain = (gain / (2 * np.sqrt(np.square(gain).sum()))).astype(np.float32)
        return scipy.fft.irfft(gain * complex_normal(self.rng, bins + 1), length, norm="forward")[:samples]

    def decay(self, duration_s: float) -> np.ndarray:
        """The envelope of a blow: a quick rise, then a fall to 5% at `duration_s`, followed for twice as long."""
        decays = np.linspace(0, 2 * RING_DECAYS, self._count(2 * duration_s), dtype=np.float32)
        return np.exp(-decays) - np.exp(-20 * decays)

    def thud(self, low_hz: float, high_hz: float, duration_s: float) -> np.ndarray:
        """A blow that excites a whole band."""
        return self.noise(low_hz, high_hz, 2 * duration_s) * self.decay(duration_s)

    def ring(self, frequency_hz: float, duration_s: float) -> np.ndarray:
        """A blow that excites one mode."""
        envelope = self.decay(duration_s)
        return envelope * np.sin(2 * np.pi * frequency_hz / self.rate_hz * np.arange(len(envelope)))

    def beats(self, interval_s: tuple[float, float], blow: Callable[[], np.ndarray]) -> np.ndarray:
        """`blow()` over and over, unevenly and with unequal force, at a pace drawn from `interval_s`."""
        pace_s = self.habit.uniform(*interval_s)
        waveform = np.zeros(self.samples, np.float32)
        at_s = self.rng.uniform(0, min(pace_s, self.longest_pause_s))
        while (start := int(at_s * self.rate_hz)) < self.samples:
            burst = blow()[: self.samples - start]
            waveform[start : start + len(burst)] += from_db(self.rng.normal(0, 2)) * burst
            pause_s = np.clip(pace_s * self.rng.normal(1, 0.07), *interval_s)
            at_s += min(pause_s, self.longest_pause_s)
        return waveform

    def swell(self, period_s: float, spread_db: float) -> np.ndarray:
        """A positive envelope that takes a new level, `spread_db` around 1, every `period_s`."""
        step = self._count(period_s)
        levels = from_db(self.rng.normal(0, spread_db, self.samples // step + 3)).astype(np.float32)
        envelope = levels[:-1, None] + np.diff(levels)[:, None] * (np.arange(step, dtype=np.float32) / step)
        return envelope.ravel()[self.rng.integers(step) :][: self.samples]

    def _count(self, duration_s: float) -> int:
        return max(3, round(duration_s * self.rate_hz))
