"""Random draws addressed by name, so that none depends on which others were made."""

import hashlib
import json
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sagnac.errors import SagnacError

DRIFT_LINES = 8
DRIFT_PERIODS_S = (20.0, 200.0)


def whole_number(option: str, value: Any) -> int:
    """A seed or a count, as the user gave it."""
    try:
        if operator.index(value) >= 0:
            return int(value)
    except TypeError:
        pass
    raise SagnacError(f"{option} is {value!r}; it must be a whole number, not below 0")


def digest(*parts: Any) -> str:
    """A short name for whatever JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:12]


def generator(*names: Any) -> np.random.Generator:
    return np.random.default_rng(int(digest(*names), 16))


def noise_key(*names: Any) -> np.ndarray:
    """A key for `sagnac.physics.noise`."""
    return generator(*names).integers(2**32, size=2, dtype=np.uint32)


def complex_normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Gaussian numbers of variance 1 in each part."""
    return rng.standard_normal((*shape, 2), dtype=np.float32).view(np.complex64)[..., 0]


def draw_drift(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Slow sine waves whose sums change by 1 a second, rms: their frequencies and (row, line) complex amplitudes."""
    line_hz = np.exp(-rng.uniform(math.log(DRIFT_PERIODS_S[0]), math.log(DRIFT_PERIODS_S[1]), DRIFT_LINES))
    return line_hz, complex_normal(rng, rows, DRIFT_LINES) / (2 * np.pi * line_hz * math.sqrt(DRIFT_LINES))


@dataclass(frozen=True)
class Habit:
    """Draws that the recordings of one day make alike, if they make them in the same order.

    Each still spreads evenly over its range across days: only its normal score is shared, by `likeness`.
    """

    rng: np.random.Generator
    day_rng: np.random.Generator
    likeness: float

    def uniform(self, low: float, high: float) -> float:
        shared, own = self.day_rng.standard_normal(), self.rng.standard_normal()
        score = math.sqrt(self.likeness) * shared + math.sqrt(1 - self.likeness) * own
        return low + (high - low) * math.erfc(-score / math.sqrt(2)) / 2

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))


def from_db(level_db: Any) -> Any:
    """The amplitude ratio of a level."""
    return 10 ** (level_db / 20)
