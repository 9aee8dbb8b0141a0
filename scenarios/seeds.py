"""Random draws addressed by name, so that none depends on which others were made."""

import hashlib
import json
from typing import Any

import numpy as np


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


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def from_db(level_db: Any) -> Any:
    """The amplitude ratio of a level."""
    return 10 ** (level_db / 20)
