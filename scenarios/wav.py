"""A source that plays a WAV file."""

import hashlib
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


@dataclass(frozen=True)
class WavSource:
    """Plays from a random place in the file, and begins again at its end. Its channels are averaged."""

    path: Path
    digest: str

    @classmethod
    def open(cls, path: Path, start: str) -> Self:
        """Messages begin with `start`."""
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise SagnacError(f"{start}, which is over the limit of {MAX_FILE_BYTES >> 20} MiB; shorten it")
            return cls(path, hashlib.sha256(path.read_bytes()).hexdigest())
        except OSError as error:
            raise SagnacError(f"{start}: {error.strerror}; check the path") from None

    def __call__(self, take: Take) -> np.ndarray:
        sound = _sound(self, take.rate_hz)
        return sound.take(take.rng.integers(len(sound)) + np.arange(take.samples), mode="wrap")


@lru_cache(maxsize=8)
def _sound(source: WavSource, rate_hz: float) -> np.ndarray:
    from scipy.io import wavfile
    from scipy.signal import resample_poly

    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):  # of chunks that hold no sound
        file_hz, values = wavfile.read(source.path)
    sound = values.reshape(len(values), -1).mean(axis=1, dtype=np.float32)
    ratio = Fraction(rate_hz / file_hz).limit_denominator(100_000)
    return resample_poly(sound - sound.mean(), ratio.numerator, ratio.denominator, padtype="wrap")
