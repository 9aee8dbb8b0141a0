"""A source that plays a WAV file."""

import hashlib
import math
import warnings
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from sagnac.errors import SagnacError
from sagnac.scenarios.takes import Take

MAX_FILE_BYTES = 256 << 20
MAX_SAMPLES = 100_000_000
"""At the instrument's rate."""
LEAST_SAMPLES = 10_000
"""A shorter sound is repeated before it is resampled, as rounding its length would change its pitch."""
LEAST_POWER_KEPT = 1e-4
"""Less than this is the resampler's leakage, and not the sound."""
BLOCK_SAMPLES = 256


@dataclass(frozen=True)
class WavSource:
    """Plays from a random place in the file, and begins again at its end. Its channels are averaged."""

    path: Path
    digest: str
    start: str
    """Of its messages."""

    @classmethod
    def open(cls, path: Path, start: str) -> Self:
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise SagnacError(f"{start}, which is over the limit of {MAX_FILE_BYTES >> 20} MiB; shorten it")
            source = cls(path, hashlib.sha256(path.read_bytes()).hexdigest(), start)
        except OSError as error:
            raise SagnacError(f"{start}: {error.strerror}; check the path") from None
        _read(source)
        return source

    def __call__(self, take: Take) -> np.ndarray:
        sound, shares = _load(self, take.rate_hz)
        # Placed around a moment that is drawn by its power, so that no take is all of the file's silence.
        heard = BLOCK_SAMPLES * take.rng.choice(len(shares), p=shares) + take.rng.integers(BLOCK_SAMPLES)
        before = take.rng.integers(take.samples // 4, take.samples - take.samples // 4)
        return sound[(heard - before + np.arange(take.samples)) % len(sound)]


@lru_cache(maxsize=8)
def _load(source: WavSource, rate_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """The sound at the instrument's rate, and each block's share of its power."""
    from scipy.signal import resample_poly

    file_hz, sound = _read(source)
    ratio = Fraction(rate_hz / file_hz).limit_denominator(100_000)
    if len(sound) * ratio > MAX_SAMPLES:
        raise SagnacError(
            f"{source.start}, which lasts {len(sound) / file_hz:g} s, over the limit of {MAX_SAMPLES:,} samples at "
            f"{rate_hz:g} Hz; shorten it"
        )
    repeats = math.ceil(min(LEAST_SAMPLES * file_hz / rate_hz, MAX_SAMPLES / 10) / len(sound))
    resampled = resample_poly(np.tile(sound, repeats), ratio.numerator, ratio.denominator, padtype="wrap")
    if resampled.var() < LEAST_POWER_KEPT * sound.var():
        raise SagnacError(
            f"{source.start}, whose sound lies above {rate_hz / 2:g} Hz, half of instrument.sample_rate_hz; "
            "raise that or use another file"
        )
    power = np.add.reduceat(np.square(resampled), np.arange(0, len(resampled), BLOCK_SAMPLES)).astype(float)
    return resampled, power / power.sum()


def _read(source: WavSource) -> tuple[int, np.ndarray]:
    """The file's rate, and its sound around 0 with a peak of 1."""
    from scipy.io import wavfile

    try:
        with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):  # of chunks that hold no sound
            file_hz, values = wavfile.read(source.path)
    except Exception as error:  # SciPy raises many kinds for a damaged header
        raise SagnacError(
            f"{source.start}, which cannot be read as a WAV file ({error}); export it as uncompressed PCM or float"
        ) from None
    if not values.size or not file_hz:
        raise SagnacError(f"{source.start}, which has no samples or no rate; export it again")
    sound = values.reshape(len(values), -1).mean(axis=1, dtype=np.result_type(values, np.float32))
    if not np.isfinite(sound).all():
        raise SagnacError(f"{source.start}, which holds NaN or infinity; replace those samples")
    if not np.ptp(sound):
        raise SagnacError(f"{source.start}, which is silent, or has channels that cancel; export one that has sound")
    sound -= sound.mean()
    return file_hz, (sound / np.abs(sound).max()).astype(np.float32, copy=False)
